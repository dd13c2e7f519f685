#include "tune/supervisor.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <optional>
#include <system_error>

#include "support/fail.hpp"

namespace qfuse::tune {

struct SharedProgress {
  std::size_t job = 0;
  std::size_t jobs_without_result = 0;
  std::optional<std::size_t> candidate;
  bool is_done = false;
  std::array<char, 1024> error{};
};

namespace {

constexpr unsigned kMostSeconds = 60;

[[noreturn]] void fail_to(const char* what) {
  fail("cannot {}: {}", what, std::generic_category().message(errno));
}

std::shared_ptr<SharedProgress> new_progress() {
  void* const memory = mmap(nullptr, sizeof(SharedProgress), PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_to("share memory");  // NOLINT(performance-no-int-to-ptr)
  return {new (memory) SharedProgress,
          [](void* mapped) { munmap(mapped, sizeof(SharedProgress)); }};
}

[[noreturn]] void be_child(const std::function<void(Watch&)>& work, SharedProgress& progress,
                           const Watch::Failures& failures) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    Watch watch(progress, failures);
    work(watch);
    progress.is_done = true;
  } catch (const std::exception& error) {
    fmt::format_to_n(progress.error.data(), progress.error.size() - 1, "{}", error.what());
  }
  std::exit(0);  // NOLINT(concurrency-mt-unsafe): the work has joined its threads
}

std::string cause_of(int status, const SharedProgress& progress) {
  if (progress.error[0] != '\0') return progress.error.data();
  if (!WIFSIGNALED(status))
    return fmt::format("the process ended with status {}", WEXITSTATUS(status));
  if (WTERMSIG(status) == SIGALRM) return fmt::format("no result after {} s", kMostSeconds);
  return fmt::format("the process was ended by signal {}", WTERMSIG(status));
}

}  // namespace

std::size_t Watch::job() const { return progress_.job; }

void Watch::finish_job(bool has_result) {
  ++progress_.job;
  progress_.jobs_without_result += has_result ? 0 : 1;
  failures_.clear();
}

void Watch::guard(std::size_t candidate, const std::function<void()>& work) {
  progress_.candidate = candidate;
  alarm(kMostSeconds);
  work();
  alarm(0);
  progress_.candidate.reset();
}

std::size_t supervise(const std::function<void(Watch&)>& work) {
  const std::shared_ptr<SharedProgress> progress = new_progress();
  std::map<std::size_t, Watch::Failures> failures;  // by job
  while (true) {
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) be_child(work, *progress, failures[progress->job]);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child) fail_to("run a child process");
    if (progress->is_done) return progress->jobs_without_result;
    if (!progress->candidate) fail("{}", cause_of(status, *progress));
    failures[progress->job][*progress->candidate] = cause_of(status, *progress);
    progress->candidate.reset();
    progress->error = {};
  }
}

}  // namespace qfuse::tune
