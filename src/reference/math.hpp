#pragma once

#include <span>
#include <vector>

#include "ir/op.hpp"
#include "qfuse/tensor.hpp"

namespace qfuse::reference {

// The op's fp32 results, with its operands broadcast to `shape`.
std::vector<float> pointwise(ir::Op op, std::span<const HostTensor* const> operands,
                             const Extents& shape);

// The reduction of one row, joined in the order that kernels keep to.
float reduce(ir::Op op, std::span<const float> row);

// x [M, depth] times the transpose of weight [N, depth], summed in fp64.
std::vector<float> matmul(std::span<const float> x, std::span<const float> weight,
                          std::int64_t depth);

}  // namespace qfuse::reference
