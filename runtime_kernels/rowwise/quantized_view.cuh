// Reads a quantized tensor as numbers, an element or a chunk at a time.
#pragma once

#include "layout/scales.cuh"
#include "rowwise/chunk.cuh"
#include "rowwise/codes.cuh"
#include "rowwise/global_scales.cuh"

namespace qfuse::device {

// Values up to four bits come from a table in the warp's registers.
template <class Code>
QFUSE_DEVICE auto warp_code_values() {
  if constexpr (Code::kBits <= 4 && !Code::kConverts) {
    return spread_over_lanes(kCodeValues<Code>);
  } else {
    return CodeValues<Code>{};
  }
}

// `Scales` is a pointer to the format's scales, or NestedScales.
template <class Format, class Scales, class Layout, class GlobalScales>
class QuantizedView {
  using Code = typename Format::Code;
  using ZeroPoint = typename Format::ZeroPoint;
  using Values = decltype(warp_code_values<Code>());

  template <class T>
  static T value_of(const T&);

  // What decoding needs to know of a block.
  struct Block {
    decltype(value_of(Scales{}[0])) scale;
    ZeroPoint zero_point;
    float global_scale;
    u32 code_mask;  // zero in a row outside every group

    QFUSE_DEVICE float step() const { return Format::step(scale, global_scale); }
  };

 public:
  // Decoding waits for the loads, so it is a step of its own, which the whole warp takes together.
  template <int Size>
  struct Loaded {
    ChunkCodes<Code, Size> codes;
    Block block;
    Values values;

    QFUSE_DEVICE Array<float, Size> decode() const {
      constexpr int kPerWord = kCodesPerWord<Code>;
      const float step = block.step();
      Array<float, Size> numbers;
      QFUSE_UNROLL
      for (int i = 0; i < Size; ++i) {
        const u32 word = codes.words[i / kPerWord] & block.code_mask;
        if constexpr (Code::kConverts) {
          numbers[i] = Format::decode(Code::decode_in(word, i % kPerWord), step);
        } else {
          numbers[i] =
              decoded<Format>(code_in<Code>(word, i % kPerWord), block.zero_point, step, values);
        }
      }
      return numbers;
    }
  };

  QFUSE_DEVICE QuantizedView(const u8* packed, Scales scales, const ZeroPoint* zero_points,
                             Layout layout, GlobalScales global_scales)
      : packed_(packed),
        scales_(scales),
        zero_points_(zero_points),
        layout_(layout),
        global_scales_(global_scales),
        values_(warp_code_values<Code>()) {}

  QFUSE_DEVICE float operator[](u64 index) const {
    constexpr int kPerByte = 8 / Code::kBits;
    const Block block = block_of(index);
    const int code = code_in<Code>(packed_[index / kPerByte] & block.code_mask,
                                   static_cast<int>(index % kPerByte));
    return decoded<Format>(code, block.zero_point, block.step(), CodeValues<Code>{});
  }

  template <class C>
  QFUSE_DEVICE Loaded<C::kSize> load(C chunk) const {
    static_assert(Format::kBlock % C::kSize == 0);
    return {ChunkCodes<Code, C::kSize>::load(packed_, chunk),
            block_of(chunk.has(0) ? chunk.first : 0), values_};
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
  QFUSE_DEVICE Block block_of(u64 index) const {
    const auto place = layout_.locate(index / Format::kBlock);
    if (!place.exists) return {{}, {}, 1.0F, 0};
    return {scales_[place.offset()],
            Format::kHasZeroPoint ? zero_points_[place.offset()] : ZeroPoint{},
            global_scales_.of_group(place.group_index(), true), ~0U};
  }

  const u8* packed_;
  Scales scales_;
  const ZeroPoint* zero_points_;
  Layout layout_;
  GlobalScales global_scales_;
  Values values_;
};

template <class Format, class Scales, class Layout, class GlobalScales>
QFUSE_DEVICE QuantizedView<Format, Scales, Layout, GlobalScales> view_as(
    const u8* packed, Scales scales, const typename Format::ZeroPoint* zero_points, Layout layout,
    GlobalScales global_scales) {
  return {packed, scales, zero_points, layout, global_scales};
}

}  // namespace qfuse::device
