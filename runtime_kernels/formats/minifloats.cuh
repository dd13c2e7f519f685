// The small floats of the block-scaled formats. Both round to nearest even, and saturate.
#pragma once

#include "formats/format.cuh"

namespace qfuse::device {

struct E4m3Code : PlainCode<8> {
  static constexpr u8 kNan = 0x7F;
  static constexpr float kLargest = 448.0F;
  static constexpr int kLargestExponent = 8;

  // The addend leaves three mantissa bits.
  static QFUSE_DEVICE float round(float magnitude) {
    const float limited = min_number(magnitude, kLargest);
    const u32 exponent = to_bits(max_number(limited, 0x1p-6F)) & kExponentBits;
    const float addend = from_bits(exponent + (20U << 23));
    return add_rn(add_rn(limited, addend), -addend);
  }

  // 2^120 is the difference of the exponent biases, so subnormals line up too.
  static QFUSE_DEVICE u8 encode_rounded(float magnitude) {
    return static_cast<u8>(to_bits(mul_rn(magnitude, 0x1p-120F)) >> 20);
  }

  static QFUSE_DEVICE u32 encode_pair(float low, float high) {
#ifdef QFUSE_HAS_E4M3_CONVERSIONS
    return pack_e4m3_pair(low, high);
#else
    const auto code = [](float x) {
      return (to_bits(x) >> 24 & 0x80U) | encode_rounded(round(fabsf(x)));
    };
    return code(low) | code(high) << 8;
#endif
  }

  template <class Cells>
  static QFUSE_DEVICE u32 encode(const float* x, float factor, const Cells& /*cells*/) {
    return encode_pair(mul_rn(x[0], factor), mul_rn(x[1], factor)) |
           encode_pair(mul_rn(x[2], factor), mul_rn(x[3], factor)) << 16;
  }

  static QFUSE_DEVICE float decode(u8 code) {
#ifdef QFUSE_HAS_E4M3_CONVERSIONS
    return F16::unpack(e4m3_pair_to_f16(code), 0);
#else
    if ((code & 0x7FU) == kNan) return from_bits(kNanBits);
    return mul_rn(from_bits((code & 0x80U) << 24 | (code & 0x7FU) << 20), 0x1p120F);
#endif
  }

  // Every value is exact in both 16-bit types.
  template <class Float>
  static QFUSE_DEVICE u32 decode_pair(u16 codes) {
#ifdef QFUSE_HAS_E4M3_CONVERSIONS
    const u32 pair = e4m3_pair_to_f16(codes);
    return Float::kIsBf16 ? Float::pack(F16::unpack(pair, 0), F16::unpack(pair, 1)) : pair;
#else
    return Float::pack(decode(static_cast<u8>(codes)), decode(static_cast<u8>(codes >> 8)));
#endif
  }
};

struct E2m1Code : PlainCode<4> {
  template <class Float>
  static constexpr float kTableMultiple = 1.0F;
  static constexpr float kLargest = 6.0F;
  static constexpr int kLargestExponent = 2;

  static QFUSE_CONSTEXPR Array<float, 16> values() {
    Array<float, 16> all{{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, kLargest}};
    for (int i = 0; i < 8; ++i) all[8 + i] = -all[i];
    return all;
  }

  // The code is a concave function of the magnitude with three straight pieces, each rounded once.
  static QFUSE_DEVICE i32 unclamped_code(float magnitude) {
    return lesser(lesser(nearest_whole<2, 0>(magnitude), nearest_whole<1, 2>(magnitude)),
                  nearest_whole<1, 4>(mul_rn(magnitude, 0.5F)));
  }

  static QFUSE_DEVICE u32 encode_plainly(const float* x, float factor) {
    const auto code = [&](int i) { return unclamped_code(fabsf(mul_rn(x[i], factor))); };
    u32 magnitudes = 0;
    u32 signs = 0;  // a clamped number keeps its sign bit
    QFUSE_UNROLL
    for (int i = kCodesPerWord<E2m1Code> - 2; i >= 0; i -= 2) {
      magnitudes = shift_in_clamped<4, true>(magnitudes, code(i), code(i + 1));
      signs = shift_in_clamped<4, true>(signs, i32(to_bits(x[i])), i32(to_bits(x[i + 1])));
    }
    return magnitudes | (signs & 0x88888888U);
  }

  template <class Cells>
  static QFUSE_DEVICE u32 encode(const float* x, float factor, const Cells& /*cells*/) {
#ifdef QFUSE_HAS_NATIVE_CONVERSIONS
    Array<float, 8> scaled;
    QFUSE_UNROLL
    for (int i = 0; i < 8; ++i) scaled[i] = mul_rn(x[i], factor);
    return pack_e2m1_word(scaled);
#else
    return encode_plainly(x, factor);
#endif
  }

#ifdef QFUSE_HAS_NATIVE_CONVERSIONS
  static constexpr bool kConverts = true;

  static QFUSE_DEVICE u32 f16_pair_in(u32 word, int byte) {
    return e2m1_pair_to_f16(word >> 8 * byte);
  }
  static QFUSE_DEVICE float decode_in(u32 word, int index) {
    return F16::unpack(f16_pair_in(word, index / 2), index % 2);
  }
#endif
};

}  // namespace qfuse::device
