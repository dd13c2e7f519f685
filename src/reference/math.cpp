#include "reference/math.hpp"

#include <array>

#include "core/pointwise.cuh"
#include "core/reduction.cuh"
#include "formats/dtypes.hpp"
#include "support/fail.hpp"
#include "support/parallel.hpp"

namespace qfuse::reference {
namespace {

std::vector<float> broadcast(const HostTensor& tensor, const Extents& shape) {
  std::vector<float> source = tensor.to_floats();
  const std::int64_t count = element_count(shape);
  if (std::ssize(source) == count) return source;

  Extents strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t back = 1; back <= tensor.shape().size(); ++back) {
    const std::int64_t size = tensor.shape()[tensor.shape().size() - back];
    strides[shape.size() - back] = size == 1 ? 0 : stride;
    stride *= size;
  }
  std::vector<float> values(count);
  Extents position(shape.size());
  std::int64_t index = 0;
  for (float& value : values) {
    value = source[index];
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      index += strides[axis];
      if (++position[axis] < shape[axis]) break;
      index -= strides[axis] * std::exchange(position[axis], 0);
    }
  }
  return values;
}

// Several running sums, so that the compiler may use vectors without reordering any.
double dot(const float* a, const float* b, std::int64_t depth) {
  constexpr int kLanes = 8;
  std::array<double, kLanes> sums{};
  std::int64_t k = 0;
  for (; k + kLanes <= depth; k += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += double{a[k + lane]} * b[k + lane];
  }
  double total = 0;
  for (; k < depth; ++k) total += double{a[k]} * b[k];
  for (const double sum : sums) total += sum;
  return total;
}

template <class Op>
float reduce_with(std::span<const float> row) {
  constexpr int kPiece = 16;
  device::RunningReduction<Op> pieces;
  for (std::size_t first = 0; first < row.size(); first += kPiece) {
    device::Array<float, kPiece> piece;
    for (int i = 0; i < kPiece; ++i)
      piece[i] = first + i < row.size() ? row[first + i] : Op::identity();
    pieces.add(device::reduce_array<Op>(piece));
  }
  return Op::finish(pieces.result(), static_cast<int>(row.size()));
}

}  // namespace

float reduce(ir::Op op, std::span<const float> row) {
  switch (op) {
#define QFUSE_REDUCTION_CASE(enumerator, name) \
  case ir::Op::enumerator: return reduce_with<device::op::enumerator>(row);
    QFUSE_REDUCTION_OPS(QFUSE_REDUCTION_CASE)
#undef QFUSE_REDUCTION_CASE
    default: fail("{} is not a reduction", info(op).name);
  }
}

std::vector<float> pointwise(ir::Op op, std::span<const HostTensor* const> operands,
                             const Extents& shape) {
  std::vector<float> a = broadcast(*operands[0], shape);
  const std::vector<float> b =
      operands.size() > 1 ? broadcast(*operands[1], shape) : std::vector<float>{};
  switch (op) {
#define QFUSE_UNARY_CASE(enumerator, name)                                    \
  case ir::Op::enumerator:                                                    \
    parallel_fill(a, [&](std::int64_t i) { return device::op::name(a[i]); }); \
    break;
#define QFUSE_BINARY_CASE(enumerator, name)                                         \
  case ir::Op::enumerator:                                                          \
    parallel_fill(a, [&](std::int64_t i) { return device::op::name(a[i], b[i]); }); \
    break;
    QFUSE_UNARY_OPS(QFUSE_UNARY_CASE)
    QFUSE_BINARY_OPS(QFUSE_BINARY_CASE)
#undef QFUSE_UNARY_CASE
#undef QFUSE_BINARY_CASE
    default: fail("{} is not a pointwise op", info(op).name);
  }
  return a;
}

std::vector<float> matmul(std::span<const float> x, std::span<const float> weight,
                          std::int64_t depth) {
  const std::int64_t tokens = std::ssize(x) / depth;
  const std::int64_t columns = std::ssize(weight) / depth;
  std::vector<float> product(tokens * columns);
  parallel_ranges(columns, 1 + tokens * depth / 4, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t column = begin; column < end; ++column) {
      for (std::int64_t token = 0; token < tokens; ++token) {
        product[token * columns + column] =
            static_cast<float>(dot(&x[token * depth], &weight[column * depth], depth));
      }
    }
  });
  return product;
}

}  // namespace qfuse::reference
