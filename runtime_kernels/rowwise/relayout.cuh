// Copies a linear matrix of one-byte scales into the grouped layout.
#pragma once

#include "layout/scales.cuh"
#include "rowwise/rowwise.cuh"

namespace qfuse::device {

template <class Config, class Layout>
class ScaleWriter : public Sink {
 public:
  QFUSE_DEVICE ScaleWriter(u8* swizzled, Layout layout) : swizzled_(swizzled), layout_(layout) {}

  template <class Scales, class C>
  QFUSE_DEVICE void consume(Scales scales, C chunk) {
    if (!chunk.has(0)) return;
    const auto place = layout_.locate(chunk.first);
    if (place.exists) place.store(swizzled_, scales);
  }

  QFUSE_DEVICE void finish_tile(u32 tile, u32 tiles) {
    layout_.template zero_padding_rows<Config::kThreads>(swizzled_, tile, tiles);
  }

 private:
  u8* swizzled_;
  Layout layout_;
};

// A chunk is one scale, or the four that share a word in both layouts.
template <class Config, class Layout, class Start>
QFUSE_DEVICE void run_relayout(i64 count, const u8* linear, u8* swizzled, Layout layout,
                               Start start) {
  const auto load = [=](auto chunk) {
    if constexpr (Config::kChunkSize == 1) {
      return chunk.has(0) ? linear[chunk.first] : u8{};
    } else {
      return chunk.has(0) ? *reinterpret_cast<const u32*>(linear + chunk.first) : u32{};
    }
  };
  run_rowwise<Config>(
      count, load, start, [](auto scales, auto /*chunk*/) { return scales; },
      ScaleWriter<Config, Layout>(swizzled, layout));
}

}  // namespace qfuse::device
