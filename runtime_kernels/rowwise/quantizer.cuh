// The sinks that quantize, for any format and scale layout.
#pragma once

#include "layout/scales.cuh"
#include "rowwise/codes.cuh"
#include "rowwise/global_scales.cuh"
#include "rowwise/peaks.cuh"
#include "rowwise/sink.cuh"

namespace qfuse::device {

template <class Format>
struct QuantizedOutput {
  u8* packed;
  typename Format::Scale* scales;
  typename Format::ZeroPoint* zero_points = nullptr;
};

template <class Config, class Format, class Layout, class GlobalScales,
          class Cells = LaneTable<u32>>
class Quantizer : public Sink {
 public:
  using Code = typename Format::Code;

  QFUSE_DEVICE Quantizer(QuantizedOutput<Format> output, Layout layout, GlobalScales global_scales,
                         Cells cells)
      : output_(output), layout_(layout), global_scales_(global_scales), cells_(cells) {}

  QFUSE_DEVICE Quantizer(QuantizedOutput<Format> output, Layout layout, GlobalScales global_scales)
      : Quantizer(output, layout, global_scales, spread_over_lanes(kCodeCells<Code>)) {}

  template <int Size>
  struct Encoded {
    ChunkCodes<Code, Size> codes;
    typename Format::Scale scale;
    bool exists;
  };

  template <class C>
  QFUSE_DEVICE Encoded<C::kSize> consume(Array<float, C::kSize> values, C chunk) {
    constexpr int kRun = Format::kBlock / C::kSize;
    static_assert(kRun >= 1 && Config::kThreads % kRun == 0);
    PeakFinder<Format::kHasZeroPoint> finder;
    QFUSE_UNROLL
    for (int i = 0; i < C::kSize; ++i) {
      if (!chunk.has(i)) values[i] = 0.0F;
      finder.add(values[i]);
    }
    const Peaks peaks =
        peaks_of_threads<Format::kHasZeroPoint, kRun, Config::kThreads>(finder.peaks());
    const auto place = locate(chunk);
    const auto scaling =
        Format::scaling(peaks, global_scales_.of_group(place.group_index(), place.exists));
    return {encode(values, chunk, place, scaling), scaling.stored, place.exists};
  }

  QFUSE_DEVICE void finish_tile(u32 tile, u32 tiles) {
    layout_.template zero_padding_rows<Config::kThreads>(output_.scales, tile, tiles);
  }

 protected:
  template <class C>
  QFUSE_DEVICE auto locate(C chunk) const {
    return layout_.locate(chunk.has(0) ? u64(chunk.first) / Format::kBlock : 0);
  }

  template <class C, class Place, class Scaling>
  QFUSE_DEVICE ChunkCodes<Code, C::kSize> encode(const Array<float, C::kSize>& values, C chunk,
                                                 Place place, Scaling scaling) const {
    const u32 mask = place.exists ? scaling.code_mask : 0;
    ChunkCodes<Code, C::kSize> codes;
    QFUSE_UNROLL
    for (int i = 0; i < codes.kWords; ++i) {
      codes.words[i] =
          Code::encode(&values[i * kCodesPerWord<Code>], scaling.factor, cells_) & mask;
    }
    codes.store(output_.packed, chunk);
    if (!chunk.template begins<Format::kBlock>() || !place.exists) return codes;
    place.store(output_.scales, scaling.stored);
    if constexpr (Format::kHasZeroPoint) place.store(output_.zero_points, scaling.zero_point);
    return codes;
  }

 private:
  QuantizedOutput<Format> output_;
  Layout layout_;
  GlobalScales global_scales_;
  Cells cells_;
};

// For a format whose block is a whole row, in a kernel of rows.cuh.
template <class Config, class Format, class Layout, class GlobalScales>
class RowQuantizer : public Quantizer<Config, Format, Layout, GlobalScales> {
 public:
  using Quantizer<Config, Format, Layout, GlobalScales>::Quantizer;

  static constexpr bool kMeasuresRows = true;

  template <class ForEachChunk>
  QFUSE_DEVICE void measure(ForEachChunk for_each_chunk) {
    PeakFinder<Format::kHasZeroPoint> finder;
    for_each_chunk([&](const auto& values, auto chunk) {
      if (!chunk.has(0)) return;
      QFUSE_UNROLL
      for (const float x : values.items) finder.add(x);
    });
    scaling_ = Format::scaling(
        peaks_of_threads<Format::kHasZeroPoint, Config::kRowThreads, Config::kThreads>(
            finder.peaks()),
        1.0F);
  }

  template <class C>
  QFUSE_DEVICE void consume(const Array<float, C::kSize>& values, C chunk) {
    this->encode(values, chunk, this->locate(chunk), scaling_);
  }

 private:
  decltype(Format::scaling({}, 1.0F)) scaling_{};
};

}  // namespace qfuse::device
