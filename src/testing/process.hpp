// Child processes and scratch folders.
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "support/fail.hpp"

namespace qfuse {

// Runs a program without a shell, and gives its exit status, or -1 if a signal ended it.
// Its standard output and error go to the files that are named.
inline int run_process(std::vector<std::string> command, const std::filesystem::path& output = {},
                       const std::filesystem::path& errors = {}) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [descriptor, path] :
       {std::pair(STDOUT_FILENO, output), std::pair(STDERR_FILENO, errors)}) {
    if (path.empty()) continue;
    posix_spawn_file_actions_addopen(&actions, descriptor, path.c_str(),
                                     O_WRONLY | O_CREAT | O_TRUNC, 0600);
  }
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  if (error != 0 || waitpid(child, &status, 0) != child) fail("cannot run '{}'", command[0]);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "qfuse-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) fail("cannot create the folder '{}'", pattern);
    path_ = pattern;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace qfuse
