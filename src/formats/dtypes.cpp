#include "formats/dtypes.hpp"

#include <algorithm>

#include "support/named.hpp"

namespace qfuse {

std::string_view name_of(DType dtype) { return info(dtype).name; }
DType dtype_named(std::string_view name) { return row_named(kDTypes, name, "dtype").dtype; }
std::size_t size_of(DType dtype) { return info(dtype).size; }

std::optional<DType> dtype_with_long_name(std::string_view name) {
  const auto* const row = std::ranges::find(kDTypes, name, &DTypeInfo::long_name);
  return row != kDTypes.end() ? std::optional(row->dtype) : std::nullopt;
}

bool is_float(DType dtype) {
  return dtype == DType::BF16 || dtype == DType::F16 || dtype == DType::F32;
}

std::int64_t element_count(const Extents& shape) {
  // Zeros are left out of the bound, so that no part of a shape can overflow either.
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) fail("shape {} has a negative size", shape);
    empty |= size == 0;
    if (__builtin_mul_overflow(count, std::max<std::int64_t>(size, 1), &count) ||
        count > kMaxElements) {
      fail("shape {} is too large; a tensor may have at most 2^40 elements", shape);
    }
  }
  return empty ? 0 : count;
}

}  // namespace qfuse
