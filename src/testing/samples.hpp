// Seeded inputs for tests and benchmarks.
#pragma once

#include <cstdint>

#include "qfuse/fusion.hpp"
#include "qfuse/tensor.hpp"

namespace qfuse::testing {

// Normally distributed floats, or uniform bytes for u8.
HostTensor random_tensor(DType dtype, const Extents& shape, std::uint32_t seed,
                         float deviation = 1);

// The first row of each group, when every row goes to a uniformly random one.
std::vector<std::int32_t> random_offsets(std::int64_t rows, std::int64_t groups,
                                         std::uint32_t seed);

// Adds the inputs that are missing, each with values that suit its use in the fusion.
void add_sample_inputs(HostTensors& inputs, const Fusion& fusion, const Sizes& sizes);

// The bound on a matmul's relative RMS error, by the dtype of x.
constexpr double allowed_error(DType dtype) {
  return dtype == DType::BF16 ? 0.004 : dtype == DType::F16 ? 0.0006 : 1e-5;
}

// No single element is further off than this times that bound times the largest.
constexpr double kAllowedOutlier = 3;

}  // namespace qfuse::testing
