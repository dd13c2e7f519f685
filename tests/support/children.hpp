// Copies of this process, for what can happen only once in one.
#pragma once

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <functional>
#include <string>

namespace qfuse::test {

// `work` gives an empty text if all is well. Any other is printed, and fails the child.
inline pid_t start_child(const std::function<std::string()>& work) {
  std::fflush(nullptr);
  if (const pid_t child = fork()) return child;
  std::string problem;
  try {
    problem = work();
  } catch (const std::exception& error) {
    problem = error.what();
  }
  if (!problem.empty()) std::fprintf(stderr, "in a child: %s\n", problem.c_str());
  _exit(problem.empty() ? 0 : 1);
}

// Stands for a disk that is full after so many bytes of a file. If `kills`, such a write ends the
// process instead.
inline void limit_files_to(rlim_t bytes, bool kills) {
  const rlimit none{0, 0};
  const rlimit size{bytes, bytes};
  setrlimit(RLIMIT_CORE, &none);
  setrlimit(RLIMIT_FSIZE, &size);
  std::signal(SIGXFSZ, kills ? SIG_DFL : SIG_IGN);
}

// The exit status, or minus the signal that ended it.
inline int wait_for(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

inline int in_child(const std::function<std::string()>& work) {
  return wait_for(start_child(work));
}

}  // namespace qfuse::test
