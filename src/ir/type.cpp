#include "ir/type.hpp"

#include "formats/formats.hpp"
#include "support/fail.hpp"

namespace qfuse::ir {

std::string describe(const Dim& dim) {
  if (dim.is_fixed()) return std::to_string(dim.constant);
  return dim.constant == 0 ? dim.symbol : fmt::format("{} + {}", dim.symbol, dim.constant);
}

std::string describe(const Shape& shape) {
  std::vector<std::string> dims;
  dims.reserve(shape.size());
  for (const Dim& dim : shape) dims.push_back(describe(dim));
  return fmt::format("[{}]", fmt::join(dims, ", "));
}

std::string describe(const Type& type) {
  return (type.format ? qfuse::describe(*type.format) : std::string(name_of(type.dtype))) +
         describe(type.shape);
}

std::int64_t resolve(const Dim& dim, const Sizes& sizes) {
  if (dim.is_fixed()) return dim.constant;
  const auto found = sizes.find(dim.symbol);
  if (found == sizes.end()) fail("the size '{}' is not known; it must be given", dim.symbol);
  return found->second + dim.constant;
}

void resolve_into(const Shape& shape, const Sizes& sizes, Extents& extents) {
  extents.resize(shape.size());
  for (std::size_t i = 0; i < shape.size(); ++i) extents[i] = resolve(shape[i], sizes);
}

Extents resolve(const Shape& shape, const Sizes& sizes) {
  Extents extents;
  resolve_into(shape, sizes, extents);
  return extents;
}

std::int64_t block_size(const Type& quantized) {
  return block_size(*quantized.format,
                    quantized.shape.empty() ? 1 : quantized.shape.back().constant);
}

std::optional<std::int64_t> fixed_count(std::span<const Dim> dims) {
  std::int64_t count = 1;
  for (const Dim& dim : dims) {
    if (!dim.is_fixed()) return {};
    count *= dim.constant;
  }
  return count;
}

}  // namespace qfuse::ir
