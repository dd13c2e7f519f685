// One kernel to tune, as a fusion of its own, with what is needed to judge its results.
#pragma once

#include <functional>
#include <set>

#include "plan/matmul_problem.hpp"
#include "plan/segments.hpp"
#include "qfuse/fusion.hpp"
#include "qfuse/tensor.hpp"

namespace qfuse::tune {

struct Sample {
  Sizes sizes;
  HostTensors patterns;  // an input that is larger repeats its own
  // Gives the error against the CPU's reference, and refuses results that are too far off.
  std::function<double(const HostTensors&)> judge;
};

struct Trial {
  Fusion fusion;
  std::vector<Sample> samples;       // all are checked, and the first is timed
  std::set<std::string> resident{};  // tensors that a real call would find in L2
};

// Without an epilogue, so that the result holds for every fusion with this matmul. It is also
// checked with an M at the end of its size class.
Trial matmul_trial(const plan::MatmulProblem& problem, std::int64_t tokens);

// What the segment reads from memory becomes an input.
Trial rowwise_trial(const ir::Graph& graph, const plan::Segment& segment, const Sizes& sizes);

}  // namespace qfuse::tune
