// Tensors whose rows are dense, but do not follow one another.
#pragma once

#include <optional>

#include "qfuse/tensor.hpp"

namespace qfuse::ir {

// The elements from the end of a row to the start of the next: zero if the tensor is dense, and
// nothing unless its rows are dense and evenly spaced.
std::optional<std::int64_t> row_gap(const Tensor& tensor);

// The bytes from a tensor's first element to the end of its last.
std::size_t spanned_bytes(const Tensor& tensor, std::int64_t gap);

}  // namespace qfuse::ir
