// What each format is. Its arithmetic is in runtime_kernels/formats/, for host and device alike.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "qfuse/format.hpp"
#include "qfuse/shape.hpp"

namespace qfuse {

// Formats of one family differ only in their element.
enum class Family { Absmax, Nvfp4, Mx, Integer };

struct FormatInfo {
  FormatKind kind;
  std::string_view name;
  Family family;
  std::string_view device_code;
  int bits;
  int usual_block;
  int smallest_block;
  int largest_block;

  // Otherwise blocks run over the flattened tensor.
  bool blocks_stay_in_rows() const { return family != Family::Absmax; }
  bool has_global_scale() const { return family == Family::Nvfp4; }
  bool can_swizzle() const { return family == Family::Nvfp4 || family == Family::Mx; }
  bool is_for_activations() const { return can_swizzle(); }  // as block-scaled GEMMs take them
};

inline constexpr std::array<FormatInfo, 7> kFormats{{
    {FormatKind::NF4, "nf4", Family::Absmax, "Nf4Code", 4, 64, 32, 4096},
    {FormatKind::FP4, "fp4", Family::Absmax, "Fp4Code", 4, 64, 32, 4096},
    {FormatKind::NVFP4, "nvfp4", Family::Nvfp4, "E2m1Code", 4, 16, 16, 16},
    {FormatKind::MXFP4, "mxfp4", Family::Mx, "E2m1Code", 4, 32, 32, 32},
    {FormatKind::MXFP8, "mxfp8", Family::Mx, "E4m3Code", 8, 32, 32, 32},
    {FormatKind::INT4, "int4", Family::Integer, "IntCode<4>", 4, 128, 32, 128},
    {FormatKind::INT2, "int2", Family::Integer, "IntCode<2>", 2, 128, 32, 128},
}};

inline const FormatInfo& info(Format format) {
  return kFormats.at(static_cast<std::size_t>(format.kind));
}

inline bool has_zero_points(Format format) {
  return info(format).family == Family::Integer && !format.symmetric;
}

// The elements of a block, in a tensor with rows of `columns`.
inline std::int64_t block_size(Format format, std::int64_t columns) {
  return format.block == kWholeRow ? columns : format.block;
}

// What the length of a row must be a multiple of.
inline int row_multiple(Format format) {
  if (!info(format).blocks_stay_in_rows()) return 1;
  return format.block == kWholeRow ? 16 : format.block;
}

// Integer formats keep their scales in the dtype of their source, unless they name one.
inline Format for_source(Format format, DType source) {
  if (info(format).family == Family::Integer && !format.scale_dtype) format.scale_dtype = source;
  return format;
}

void check_format(Format format);
std::string describe(Format format);

}  // namespace qfuse
