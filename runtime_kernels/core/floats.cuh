// The float types that tensors are stored in. All math is fp32.
#pragma once

#include "ptx/scalar.cuh"

namespace qfuse::device {

inline constexpr float kLargestFloat = 0x1.FFFFFEp127F;
inline constexpr float kSmallestNormalFloat = 0x1p-126F;
inline constexpr u32 kNanBits = 0x7FC00000;
inline constexpr u32 kExponentBits = 0x7F800000;

QFUSE_DEVICE bool is_finite(float x) { return fabsf(x) <= kLargestFloat; }

// Zeros are common, and would take the division's slow path.
QFUSE_DEVICE float div_by_positive(float a, float b) {
  const float quotient = div_rn(a == 0.0F ? b : a, b);
  return a == 0.0F ? a : quotient;
}

struct BF16 {
  u16 bits;
  static constexpr bool kIsBf16 = true;
  static constexpr int kMantissaBits = 7;
  static constexpr u16 kOne = 0x3F80;
  static constexpr float kEpsilon = 0x1p-7F;
  static QFUSE_DEVICE u32 pack(float low, float high) { return pack_bf16_pair(low, high); }
  static QFUSE_DEVICE float unpack(u32 pair, int half) {
    return from_bits(half == 0 ? pair << 16 : pair & 0xFFFF0000U);
  }
  static QFUSE_DEVICE float round(float x) { return from_bits(pack(0.0F, x)); }
};

struct F16 {
  u16 bits;
  static constexpr bool kIsBf16 = false;
  static constexpr int kMantissaBits = 10;
  static constexpr u16 kOne = 0x3C00;
  static constexpr float kEpsilon = 0x1p-10F;
  static QFUSE_DEVICE u32 pack(float low, float high) { return pack_f16_pair(low, high); }
  static QFUSE_DEVICE float unpack(u32 pair, int half) {
    return widen_f16(static_cast<u16>(pair >> (16 * half)));
  }
  static QFUSE_DEVICE float round(float x) { return unpack(pack(x, 0.0F), 0); }
};

struct F32 {
  u32 bits;
  static constexpr float kEpsilon = 0x1p-23F;
  static QFUSE_DEVICE float unpack(u32 word, int /*half*/) { return from_bits(word); }
  static QFUSE_DEVICE float round(float x) { return x; }
};

template <class T>
QFUSE_DEVICE float widen(T x) {
  return T::unpack(x.bits, 0);
}

template <class T>
QFUSE_DEVICE T narrow(float x) {
  if constexpr (sizeof(T) == 4) {
    return T{to_bits(x)};
  } else {
    return T{static_cast<u16>(T::pack(x, 0.0F))};
  }
}

}  // namespace qfuse::device
