// What the cost models of the matmul kernels share.
#pragma once

#include <cmath>
#include <initializer_list>

#include "plan/architecture.hpp"

namespace qfuse::plan {

// A cluster lies within one group of SMs, so large ones leave some SMs over.
inline int usable_sms(int cluster, const Architecture& arch) {
  if (cluster <= 2) return arch.sm_count;
  return arch.sm_count * 10 / 11 - (is_power_of_two(cluster) ? 0 : 3 * (cluster - 1));
}

inline double scale_bytes_per_weight(const MmaWeights& weights) {
  return 1.0 * (weights.scale_bytes + weights.zero_point_bytes) / weights.column_k;
}

// Limits that are close to one another do not overlap fully.
inline double soft_maximum(std::initializer_list<double> limits) {
  double cubes = 0;
  for (const double limit : limits) cubes += limit * limit * limit;
  return std::cbrt(cubes);
}

}  // namespace qfuse::plan
