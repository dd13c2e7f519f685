#pragma once

#include <optional>
#include <span>
#include <string>

#include "qfuse/dtype.hpp"
#include "qfuse/format.hpp"
#include "qfuse/shape.hpp"

namespace qfuse::ir {

struct Type {
  DType dtype = DType::U8;  // of a quantized tensor: that of its packed bytes
  Shape shape{};            // of a quantized tensor: that of its elements
  std::optional<Format> format{};

  bool operator==(const Type&) const = default;
};

std::string describe(const Dim& dim);
std::string describe(const Shape& shape);
std::string describe(const Type& type);

std::int64_t resolve(const Dim& dim, const Sizes& sizes);
void resolve_into(const Shape& shape, const Sizes& sizes, Extents& extents);
Extents resolve(const Shape& shape, const Sizes& sizes);

// The elements in a block of a quantized type.
std::int64_t block_size(const Type& quantized);

// The product of the sizes, if none is a symbol.
std::optional<std::int64_t> fixed_count(std::span<const Dim> dims);

}  // namespace qfuse::ir
