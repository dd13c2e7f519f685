// The sink that quantizes, for any format and scale layout.
#pragma once

#include "formats/format.cuh"
#include "layout/scales.cuh"
#include "rowwise/rowwise.cuh"

namespace qfuse::device {

struct SharedGlobalScale {
  GlobalScale scale;
  QFUSE_DEVICE GlobalScale of_group(int /*group*/) const { return scale; }
};

// Checked on use: an expert without rows may have a scale that was never calibrated.
struct GroupGlobalScales {
  const F32* scales;
  Fault* status;
  QFUSE_DEVICE GlobalScale of_group(int group) const {
    return checked_global_scale(widen(scales[group]), status);
  }
};

template <class Config, class Format, class Layout, class GlobalScales>
class Quantizer : public Sink {
 public:
  using Code = typename Format::Code;
  using Scale = typename Format::Scale;

  QFUSE_DEVICE Quantizer(u8* packed, Scale* scales, Layout layout, GlobalScales global_scales)
      : packed_(packed),
        scales_(scales),
        layout_(layout),
        global_scales_(global_scales),
        cells_(spread_over_lanes(kCodeCells<Code>)) {}

  QFUSE_DEVICE bool valid() const { return layout_.valid(); }

  template <class C>
  QFUSE_DEVICE void consume(Array<float, C::kSize> values, C chunk) {
    constexpr int kThreadsPerBlock = Format::kBlock / C::kSize;
    static_assert(kThreadsPerBlock >= 1 && Config::kThreads % kThreadsPerBlock == 0);

    float largest = 0.0F;
    QFUSE_UNROLL
    for (int i = 0; i < C::kSize; ++i) {
      if (!chunk.has(i)) values[i] = 0.0F;
      largest = max_nan(largest, fabsf(values[i]));
    }
    largest = max_of_threads<kThreadsPerBlock, Config::kThreads>(largest);

    const auto place = layout_.locate(chunk.has(0) ? u64(chunk.first) / Format::kBlock : 0);
    const auto scaling = Format::scaling(largest, global_scales_.of_group(place.group_index()));
    ChunkCodes<C> codes;
    QFUSE_UNROLL
    for (int word = 0; word < C::kSize / kCodesPerWord; ++word) {
      codes[word] =
          Code::encode(&values[word * kCodesPerWord], scaling.factor, cells_) & scaling.code_mask;
    }
    store_codes(packed_, chunk, codes);
    if (chunk.has(0) && thread_index() % kThreadsPerBlock == 0)
      place.store(scales_, scaling.stored);
  }

  QFUSE_DEVICE void finish_tile(u32 tile, u32 tiles) {
    layout_.template zero_padding_rows<Config::kThreads>(scales_, tile, tiles);
  }

 private:
  u8* packed_;
  Scale* scales_;
  Layout layout_;
  GlobalScales global_scales_;
  LaneTable<u32> cells_;
};

}  // namespace qfuse::device
