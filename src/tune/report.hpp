// What the tuner says of a job.
#pragma once

#include "tune/contest.hpp"

namespace qfuse::tune {

struct Outcome {
  const Job& job;
  Effort effort;
  std::vector<Contestant> contestants;
  std::optional<Decision> decision;
};

// For people: the decision, and each rejection.
std::string summary_of(const Outcome& outcome);

// All samples, and the identity of the GPU, the driver, NVRTC and this build.
std::string json_line_of(const Outcome& outcome);

}  // namespace qfuse::tune
