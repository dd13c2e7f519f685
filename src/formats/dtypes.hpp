#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "qfuse/dtype.hpp"
#include "qfuse/shape.hpp"

namespace qfuse {

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  std::string_view file_name;    // in safetensors
  std::string_view long_name;    // in PyTorch and NumPy
  std::string_view device_type;  // in runtime_kernels/
  std::size_t size;
};

inline constexpr std::array<DTypeInfo, 5> kDTypes{{
    {DType::BF16, "bf16", "BF16", "bfloat16", "BF16", 2},
    {DType::F16, "f16", "F16", "float16", "F16", 2},
    {DType::F32, "f32", "F32", "float32", "F32", 4},
    {DType::I32, "i32", "I32", "int32", "i32", 4},
    {DType::U8, "u8", "U8", "uint8", "u8", 1},
}};

inline const DTypeInfo& info(DType dtype) { return kDTypes.at(static_cast<std::size_t>(dtype)); }

std::optional<DType> dtype_with_long_name(std::string_view name);

constexpr std::int64_t kMaxElements = std::int64_t{1} << 40;

// What kernels move in one load or store, and so what tensors and their rows are aligned to.
constexpr std::size_t kVectorBytes = 16;

// Refuses negative sizes and more than kMaxElements.
std::int64_t element_count(const Extents& shape);

inline std::size_t byte_count(DType dtype, const Extents& shape) {
  return static_cast<std::size_t>(element_count(shape)) * size_of(dtype);
}

}  // namespace qfuse
