// The tensors that a quantized tensor consists of.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "qfuse/format.hpp"
#include "qfuse/shape.hpp"

namespace qfuse {

// A plain tensor has only Data. The last two pass between the kernels that nest statistics.
enum class Part {
  Data,
  Scales,
  ZeroPoints,
  NestedScales,
  NestedOffset,
  NestedMap,
  PlainScales,
  TileSums
};

inline constexpr std::array<std::string_view, 8> kPartNames{
    "packed",        "scales",     "zero_points",  "nested_scales",
    "nested_offset", "nested_map", "plain_scales", "tile_sums"};

inline std::string_view name_of(Part part) { return kPartNames.at(static_cast<std::size_t>(part)); }

// Those that callers see, besides a global scale.
std::vector<Part> parts_of(Format format);

// An integer format must have its scale dtype by now.
DType dtype_of(Format format, Part part);

// Turns the shape of a quantized tensor's elements into that of one of its parts.
void to_part_shape(Format format, Part part, std::int64_t groups, Extents& shape);

}  // namespace qfuse
