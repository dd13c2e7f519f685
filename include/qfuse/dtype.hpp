#pragma once

#include <cstddef>
#include <string_view>

namespace qfuse {

enum class DType { BF16, F16, F32, I32, U8 };

std::string_view name_of(DType dtype);
DType dtype_named(std::string_view name);
std::size_t size_of(DType dtype);
bool is_float(DType dtype);

}  // namespace qfuse
