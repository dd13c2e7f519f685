// Seeded inputs for tests and benchmarks.
#pragma once

#include <cstdint>

#include "qfuse/tensor.hpp"

namespace qfuse::testing {

// Normally distributed floats, or uniform bytes for u8.
HostTensor random_tensor(DType dtype, const Extents& shape, std::uint32_t seed,
                         float deviation = 1);

// The first row of each group, when every row goes to a uniformly random one.
std::vector<std::int32_t> random_offsets(std::int64_t rows, std::int64_t groups,
                                         std::uint32_t seed);

}  // namespace qfuse::testing
