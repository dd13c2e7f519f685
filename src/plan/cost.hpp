// What the cost models of the matmul kernels share.
#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "plan/strategy.hpp"

namespace qfuse::plan {

// A cluster lies within one group of SMs, so large ones leave some SMs over.
inline int usable_sms(int cluster, const Architecture& arch) {
  if (cluster <= 2) return arch.sm_count;
  return arch.sm_count * 10 / 11 - (is_power_of_two(cluster) ? 0 : 3 * (cluster - 1));
}

inline double scale_bytes_per_weight(const MmaWeights& weights) {
  return 1.0 * (weights.scale_bytes + weights.zero_point_bytes) / weights.column_k;
}

// With rows routed at random, each expert's count is Poisson distributed.
inline double token_blocks(const MatmulProblem& problem, int block) {
  if (problem.groups == 0) return device::ceil_div(problem.most_tokens, block);
  const double mean = 1.0 * problem.most_tokens / problem.groups;
  const double spread = 4 * std::sqrt(mean);
  const int surely_full = static_cast<int>(std::max(mean - spread, 0.0) / block);
  double blocks = 1 - std::exp(-mean) + surely_full;
  for (int full = surely_full + 1; full * block < mean + spread; ++full) {
    blocks += std::erfc((full * block + 0.5 - mean) / std::sqrt(2 * mean)) / 2;
  }
  return blocks * problem.groups;
}

// Limits that are close to one another do not overlap fully.
inline double soft_maximum(std::initializer_list<double> limits) {
  double cubes = 0;
  for (const double limit : limits) cubes += limit * limit * limit;
  return std::cbrt(cubes);
}

}  // namespace qfuse::plan
