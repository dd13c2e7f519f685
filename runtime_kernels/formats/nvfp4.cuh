// NVFP4: E2M1 elements, an E4M3 scale for each block, and a global scale.
#pragma once

#include "formats/format.cuh"

namespace qfuse::device {

struct E4m3 {
  static constexpr u8 kNan = 0x7F;
  static constexpr float kLargest = 448.0F;

  // Rounds a magnitude to nearest even, saturating: the addend leaves three mantissa bits.
  static QFUSE_DEVICE float round(float magnitude) {
    const float limited = min_number(magnitude, kLargest);
    const u32 exponent = to_bits(max_number(limited, 0x1p-6F)) & 0x7F800000U;
    const float addend = from_bits(exponent + (20U << 23));
    return add_rn(add_rn(limited, addend), -addend);
  }

  // 2^120 is the difference of the exponent biases, so subnormals line up too.
  static QFUSE_DEVICE u8 encode_rounded(float magnitude) {
    return static_cast<u8>(to_bits(mul_rn(magnitude, 0x1p-120F)) >> 20);
  }

  static QFUSE_DEVICE float decode(u8 code) {
    if ((code & 0x7FU) == kNan) return from_bits(kNanBits);
    return mul_rn(from_bits((code & 0x80U) << 24 | (code & 0x7FU) << 20), 0x1p120F);
  }
};

struct E2m1Code {
  static constexpr bool kFirstInHighNibble = false;
  static constexpr float kExactMultiple = 1.0F;
  static constexpr float kLargest = 6.0F;

  static QFUSE_CONSTEXPR Array<float, 16> values() {
    Array<float, 16> all{{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, kLargest}};
    for (int i = 0; i < 8; ++i) all[8 + i] = -all[i];
    return all;
  }

  static QFUSE_CONSTEXPR Array<u32, kWarpSize> cells() { return {}; }

  // The code is a concave function of the magnitude with three straight pieces. Each piece is
  // evaluated beside 2^23, where the sum rounds to a whole number, ties to even.
  template <class Cells>
  static QFUSE_DEVICE u32 encode(const float* x, float factor, const Cells& /*cells*/) {
    constexpr float kWhole = 0x1p23F;
    u32 magnitudes = 0;
    u32 signs = 0;
    QFUSE_UNROLL
    for (int i = 0; i < kCodesPerWord; ++i) {
      const float a = fabsf(mul_rn(x[i], factor));
      const float code = min_number(min_number(fma_rn(a, 2.0F, kWhole), add_rn(a, kWhole + 2)),
                                    min_number(fma_rn(a, 0.5F, kWhole + 4), kWhole + 7));
      magnitudes = shift_in_low_bits(magnitudes, to_bits(code), 4);
      signs = shift_in_top_bits(signs, to_bits(x[kCodesPerWord - 1 - i]), 4);
    }
    return magnitudes | (signs & 0x88888888U);
  }
};

// The order of the roundings is nvFuser's; equal algebra would not give equal bytes.
struct Nvfp4Scaling {
  using Code = E2m1Code;
  using Scale = u8;

  // The computed global scale of a tensor of zeros. Its inverse is still a normal number.
  static constexpr float kLargestGlobalScale = 0x1p126F;

  // Gives the tensor's largest block the largest scale.
  static QFUSE_DEVICE float global_scale(float largest) {
    return min_number(mul_rn(Code::kLargest * E4m3::kLargest, rcp_rn(largest)),
                      kLargestGlobalScale);
  }

  static QFUSE_DEVICE BlockScaling<Scale> scaling(float largest, GlobalScale global) {
    const float scale = E4m3::round(mul_rn(div_rn(largest, Code::kLargest), global.value));
    const float factor = min_number(rcp_rn(mul_rn(scale, global.inverse)), kLargestFloat);
    const bool finite = is_finite(largest);
    return {finite ? E4m3::encode_rounded(scale) : E4m3::kNan, factor, finite ? ~0U : 0U};
  }

  static QFUSE_DEVICE float step(Scale scale, GlobalScale global) {
    return div_rn(E4m3::decode(scale), global.value);
  }

  static QFUSE_DEVICE float decode(float value, float step) { return mul_rn(value, step); }
};

template <int Block>
struct Nvfp4 : Nvfp4Scaling {
  static constexpr int kBlock = Block;
};

}  // namespace qfuse::device
