#include "ir/strides.hpp"

#include "formats/dtypes.hpp"

namespace qfuse::ir {

std::optional<std::int64_t> row_gap(const Tensor& tensor) {
  if (tensor.strides.empty()) return 0;
  if (tensor.strides.size() != tensor.shape.size()) return {};
  if (element_count(tensor.shape) == 0) return 0;
  const std::int64_t columns = tensor.shape.back();
  if (columns != 1 && tensor.strides.back() != 1) return {};

  std::optional<std::int64_t> row_stride;
  std::int64_t rows = 1;
  for (std::size_t axis = tensor.shape.size() - 1; axis-- > 0;) {
    if (tensor.shape[axis] == 1) continue;
    const std::int64_t stride = tensor.strides[axis];
    if (stride < 0 || stride > kMaxElements / tensor.shape[axis]) return {};
    if (!row_stride) row_stride = stride;
    if (stride != *row_stride * rows) return {};
    rows *= tensor.shape[axis];
  }
  return row_stride.value_or(columns) - columns;
}

std::size_t spanned_bytes(const Tensor& tensor, std::int64_t gap) {
  const std::int64_t elements = element_count(tensor.shape);
  const std::int64_t gaps = gap == 0 ? 0 : elements / tensor.shape.back() - 1;
  return static_cast<std::size_t>(elements + gaps * gap) * size_of(tensor.dtype);
}

}  // namespace qfuse::ir
