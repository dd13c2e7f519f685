// The sinks that quantize, for any format and scale layout.
#pragma once

#include "core/reduce_threads.cuh"
#include "layout/scales.cuh"
#include "rowwise/codes.cuh"
#include "rowwise/global_scales.cuh"
#include "rowwise/sink.cuh"

namespace qfuse::device {

template <class Format>
struct QuantizedOutput {
  u8* packed;
  typename Format::Scale* scales;
  u8* zero_points = nullptr;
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

  template <class C>
  QFUSE_DEVICE void consume(Array<float, C::kSize> values, C chunk) {
    constexpr int kRun = Format::kBlock / C::kSize;
    static_assert(kRun >= 1 && Config::kThreads % kRun == 0);
    QFUSE_UNROLL
    for (int i = 0; i < C::kSize; ++i) {
      if (!chunk.has(i)) values[i] = 0.0F;
    }
    const Peaks peaks = peaks_by([&](auto height) {
      float highest = 0.0F;
      QFUSE_UNROLL
      for (int i = 0; i < C::kSize; ++i) highest = max_nan(highest, height(values[i]));
      return max_of_threads<kRun, Config::kThreads>(highest);
    });
    encode(values, chunk, peaks);
  }

  QFUSE_DEVICE void finish_tile(u32 tile, u32 tiles) {
    layout_.template zero_padding_rows<Config::kThreads>(output_.scales, tile, tiles);
  }

 protected:
  // highest(height) gives the block's largest height(x), or zero if that is more.
  template <class Highest>
  static QFUSE_DEVICE Peaks peaks_by(Highest highest) {
    if constexpr (Format::kHasZeroPoint) {
      return {highest([](float x) { return x; }), highest([](float x) { return -x; })};
    } else {
      return {highest([](float x) { return fabsf(x); })};
    }
  }

  template <class C>
  QFUSE_DEVICE void encode(const Array<float, C::kSize>& values, C chunk, Peaks peaks) const {
    const auto place = layout_.locate(chunk.has(0) ? u64(chunk.first) / Format::kBlock : 0);
    const auto scaling =
        Format::scaling(peaks, global_scales_.of_group(place.group_index(), place.exists));
    const u32 mask = place.exists ? scaling.code_mask : 0;
    ChunkCodes<Code, C::kSize> codes;
    QFUSE_UNROLL
    for (int i = 0; i < codes.kWords; ++i) {
      codes.words[i] =
          Code::encode(&values[i * kCodesPerWord<Code>], scaling.factor, cells_) & mask;
    }
    codes.store(output_.packed, chunk);
    if (!chunk.template begins<Format::kBlock>() || !place.exists) return;
    place.store(output_.scales, scaling.stored);
    if constexpr (Format::kHasZeroPoint) place.store(output_.zero_points, scaling.zero_point);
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

  template <class RowType, class Value>
  QFUSE_DEVICE void measure(RowType& row, Value value) {
    peaks_ = this->peaks_by([&](auto height) {
      const auto heights = [&](const auto& inputs) {
        auto values = value(inputs);
        QFUSE_UNROLL
        for (float& x : values.items) x = height(x);
        return values;
      };
      return max_nan(0.0F, row.template reduce<op::RowMax>(heights));
    });
  }

  template <class C>
  QFUSE_DEVICE void consume(const Array<float, C::kSize>& values, C chunk) {
    this->encode(values, chunk, peaks_);
  }

 private:
  Peaks peaks_;
};

}  // namespace qfuse::device
