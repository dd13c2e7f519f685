#pragma once

#include <optional>
#include <string_view>

#include "qfuse/dtype.hpp"

namespace qfuse {

enum class FormatKind { NF4, FP4, NVFP4, MXFP4, MXFP8, INT4, INT2 };

enum class ScaleLayout {
  Linear,    ///< in the order of the blocks
  Swizzled,  ///< in padded atoms of 128 rows by 4 columns; in [E, N, K], matrix by matrix
  Grouped,   ///< swizzled, each group on its own; made by grouped_block_quantize
};

/// How an MX format picks a block's power of two. Decoding does not depend on it.
enum class ScaleRule {
  RoundUp,  ///< never clips an element
  Floor,    ///< the OCP standard's; may clip the largest
};

/// As the block of INT4 or INT2: one scale for each row.
inline constexpr int kWholeRow = -1;

struct Format {
  FormatKind kind = FormatKind::NF4;
  int block = 64;
  ScaleLayout layout = ScaleLayout::Linear;
  bool nested = false;                        ///< NF4 and FP4: the scales are quantized too
  bool symmetric = false;                     ///< INT4 and INT2: no zero points
  ScaleRule scale_rule = ScaleRule::RoundUp;  ///< MXFP4 and MXFP8
  /// INT4 and INT2. By default that of the tensor being quantized, and bf16 for an input.
  std::optional<DType> scale_dtype{};
  bool float_zero_points = false;  ///< INT4 and INT2: they have the scales' dtype

  bool operator==(const Format&) const = default;
};

/// bitsandbytes' formats. A block is a power of two from 32 to 4096 elements.
Format nf4(int block = 64);
Format fp4(int block = 64);

/// NF4 or FP4 with nested statistics, which bitsandbytes also calls double quantization.
Format nested(Format format);

/// E2M1 elements, an E4M3 scale for each 16, and one global scale.
Format nvfp4(ScaleLayout layout = ScaleLayout::Linear);

/// E2M1 or E4M3 elements, and a power of two for each 32.
Format mxfp4(ScaleLayout layout = ScaleLayout::Linear, ScaleRule rule = ScaleRule::RoundUp);
Format mxfp8(ScaleLayout layout = ScaleLayout::Linear, ScaleRule rule = ScaleRule::RoundUp);

/// INT4 and INT2 with zero points; CUDA has taken the plain names. A block is 32, 64, 128 or
/// kWholeRow.
Format qint4(int block = 128);
Format qint2(int block = 128);

/// INT4 or INT2 without zero points.
Format symmetric(Format format);

/// INT4 or INT2 with zero points that need not be whole, as in HQQ.
Format with_float_zero_points(Format format);

/// Without `block`, the format's usual one.
Format format_named(std::string_view name, std::optional<int> block = {});
ScaleLayout scale_layout_named(std::string_view name);
ScaleRule scale_rule_named(std::string_view name);
std::string_view name_of(FormatKind kind);
std::string_view name_of(ScaleLayout layout);
std::string_view name_of(ScaleRule rule);

}  // namespace qfuse
