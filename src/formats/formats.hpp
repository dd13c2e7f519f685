// What each format is. Its arithmetic is in runtime_kernels/formats/, for host and device alike.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "qfuse/dtype.hpp"
#include "qfuse/format.hpp"
#include "qfuse/shape.hpp"

namespace qfuse {

struct FormatInfo {
  FormatKind kind;
  std::string_view name;
  std::string_view device_template;  // takes the block size
  std::string_view header;
  int usual_block;
  int smallest_block;
  int largest_block;
  DType scale_dtype;
  bool blocks_stay_in_rows;  // otherwise blocks run over the flattened tensor
  bool has_global_scale;
};

inline constexpr std::array<FormatInfo, 3> kFormats{{
    {FormatKind::NF4, "nf4", "Nf4", "formats/absmax.cuh", 64, 32, 4096, DType::F32, false, false},
    {FormatKind::FP4, "fp4", "Fp4", "formats/absmax.cuh", 64, 32, 4096, DType::F32, false, false},
    {FormatKind::NVFP4, "nvfp4", "Nvfp4", "formats/nvfp4.cuh", 16, 16, 16, DType::U8, true, true},
}};

inline const FormatInfo& info(Format format) {
  return kFormats.at(static_cast<std::size_t>(format.kind));
}

void check_format(Format format);
std::string describe(Format format);

// Each turns the shape of a quantized tensor's elements into that of one of its parts.
void to_packed_shape(Format format, Extents& shape);
void to_scales_shape(Format format, std::int64_t groups, Extents& shape);

}  // namespace qfuse
