// Reads a quantized tensor as numbers, an element or a chunk at a time.
#pragma once

#include "formats/format.cuh"
#include "layout/scales.cuh"
#include "rowwise/chunk.cuh"

namespace qfuse::device {

// Like Stored, decodes on use. The whole warp must index it together.
template <class Format, int Size>
struct StoredCodes {
  Words<Size / kCodesPerWord> codes;
  typename Format::Scale scale;
  GlobalScale global;
  LaneTable<float> values;

  QFUSE_DEVICE float operator[](int i) const {
    const int code = code_in<typename Format::Code>(codes[i / kCodesPerWord], i % kCodesPerWord);
    return Format::decode(values[code], Format::step(scale, global));
  }
};

template <class Format, class Layout>
class QuantizedView {
 public:
  using Code = typename Format::Code;
  using Scale = typename Format::Scale;

  QFUSE_DEVICE QuantizedView(const u8* packed, const Scale* scales, Layout layout,
                             GlobalScale global)
      : packed_(packed),
        scales_(scales),
        layout_(layout),
        global_(global),
        values_(spread_over_lanes(kCodeValues<Code>)) {}

  QFUSE_DEVICE float operator[](i64 index) const {
    const int code = code_in<Code>(packed_[index >> 1], static_cast<int>(index & 1));
    return Format::decode(kCodeValues<Code>[code], Format::step(scale_of(index), global_));
  }

  template <class C>
  QFUSE_DEVICE StoredCodes<Format, C::kSize> load(C chunk) const {
    static_assert(Format::kBlock % C::kSize == 0);
    return {load_codes(packed_, chunk), chunk.has(0) ? scale_of(chunk.first) : Scale{}, global_,
            values_};
  }

  // For elements that do not fill whole words: `index_of` maps an index of the kernel's shape to
  // one of its.
  template <class C, class IndexOf>
  QFUSE_DEVICE Array<float, C::kSize> gather(C chunk, IndexOf index_of) const {
    Array<float, C::kSize> values{};
    QFUSE_UNROLL
    for (int i = 0; i < C::kSize; ++i) {
      if (chunk.has(i)) values[i] = (*this)[index_of(chunk.first + i)];
    }
    return values;
  }

 private:
  QFUSE_DEVICE Scale scale_of(i64 index) const {
    return scales_[layout_.locate(u64(index) / Format::kBlock).offset()];
  }

  const u8* packed_;
  const Scale* scales_;
  Layout layout_;
  GlobalScale global_;
  LaneTable<float> values_;
};

}  // namespace qfuse::device
