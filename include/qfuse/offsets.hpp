#pragma once

#include <string_view>

namespace qfuse {

/// How i32 offsets say which rows belong to each of E groups.
enum class OffsetConvention {
  Starts,   ///< E first rows; the last group ends with the tensor
  Vllm,     ///< E first rows, and then the end of the last group
  PyTorch,  ///< E end rows, as torch._grouped_mm takes them
};

/// "starts", "vllm" or "pytorch".
OffsetConvention offset_convention_named(std::string_view name);
std::string_view name_of(OffsetConvention convention);

}  // namespace qfuse
