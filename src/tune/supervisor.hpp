// A fault on the GPU spoils its process for good. So all GPU work is done in a child, and after a
// candidate has failed, a new child takes up the same job without it.
#pragma once

#include <functional>
#include <map>
#include <string>

namespace qfuse::tune {

struct SharedProgress;

// The child's side.
class Watch {
 public:
  using Failures = std::map<std::size_t, std::string>;  // by candidate

  Watch(SharedProgress& progress, Failures failures)
      : progress_(progress), failures_(std::move(failures)) {}

  std::size_t job() const;
  const Failures& failures() const { return failures_; }
  void finish_job(bool has_result);

  // If `work` throws, crashes or takes a minute, this candidate has failed and the child ends.
  void guard(std::size_t candidate, const std::function<void()>& work);

 private:
  SharedProgress& progress_;
  Failures failures_;
};

// Runs `work` in children until one returns, and gives the number of jobs without a result. Any
// other error is thrown here. This process must not have used CUDA, or have other threads.
std::size_t supervise(const std::function<void(Watch&)>& work);

}  // namespace qfuse::tune
