#pragma once

#include <optional>
#include <string_view>

namespace qfuse {

enum class FormatKind { NF4, FP4, NVFP4 };

enum class ScaleLayout {
  Linear,    ///< in the order of the blocks
  Swizzled,  ///< in padded atoms of 128 rows by 4 columns
  Grouped,   ///< swizzled, each group on its own; made by grouped_block_quantize
};

struct Format {
  FormatKind kind = FormatKind::NF4;
  int block = 64;
  ScaleLayout layout = ScaleLayout::Linear;
};

/// bitsandbytes' formats. A block is a power of two from 32 to 4096 elements.
Format nf4(int block = 64);
Format fp4(int block = 64);

/// E2M1 elements, an E4M3 scale for each 16, and one global scale.
Format nvfp4(ScaleLayout layout = ScaleLayout::Linear);

/// Without `block`, the format's usual one.
Format format_named(std::string_view name, std::optional<int> block = {});
ScaleLayout scale_layout_named(std::string_view name);
std::string_view name_of(FormatKind kind);
std::string_view name_of(ScaleLayout layout);

}  // namespace qfuse
