#include "codegen/decoders.hpp"

#include "formats/formats.hpp"

namespace qfuse::codegen {
namespace {

constexpr int kMostDitheredBlock = 128;

// Of these formats' weights, only three times an INT2 scale is not exact in bf16.
bool scales_weights(Format format, DType activation, int tokens) {
  const bool is_int2 = format.kind == FormatKind::INT2 && format.scale_dtype == DType::BF16 &&
                       !format.float_zero_points;
  return (format.kind == FormatKind::MXFP4 || is_int2) && activation == DType::BF16 && tokens > 16;
}

std::string from(KernelWriter& writer, std::string_view header, std::string_view decoder,
                 std::string_view more = "") {
  writer.include(header);
  return fmt::format("{}<Format, Activation{}>", decoder, more);
}

std::string decoder_that_scales_sums(KernelWriter& writer, Format format) {
  if (info(format).family == Family::Integer) {
    return from(writer, "decode/integers.cuh",
                format.float_zero_points ? "FloatZeroDecoder" : "IntDecoder");
  }
  if (format.kind == FormatKind::MXFP8) return from(writer, "decode/minifloats.cuh", "E4m3Decoder");
  return from(writer, "decode/table.cuh", "TableDecoder",
              writer.plan().native_conversions ? ", /*MayConvert=*/true" : "");
}

}  // namespace

std::string decoder_type(KernelWriter& writer, const std::optional<Format>& format,
                         DType activation) {
  // Any other tile is for many tokens: it takes weights in order, and never scales its sums.
  const auto* const few = std::get_if<plan::MmaTile>(&writer.plan().tile);
  if (!format) return from(writer, "decode/floats.cuh", "FloatDecoder");
  if (format->kind == FormatKind::NVFP4) {
    return from(writer, "decode/minifloats.cuh", "Nvfp4Decoder",
                few == nullptr ? ", /*InOrder=*/true" : "");
  }
  if (few != nullptr && !scales_weights(*format, activation, few->m)) {
    return decoder_that_scales_sums(writer, *format);
  }
  const bool is_nf4 = format->kind == FormatKind::NF4;
  if (is_nf4 && format->block <= kMostDitheredBlock) {
    return from(writer, "decode/dithered.cuh", "DitheredDecoder");
  }
  const bool diffuses = is_nf4 || format->float_zero_points;
  writer.include(diffuses ? "decode/diffusing.cuh" : "decode/scaling.cuh");
  return fmt::format("{}<{}, Format, Activation>", diffuses ? "DiffusingErrors" : "ScalingWeights",
                     decoder_that_scales_sums(writer, *format));
}

}  // namespace qfuse::codegen
