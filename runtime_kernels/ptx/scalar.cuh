// Scalar instructions. Rounding is spelled out so that no compiler flag can change a result.
// Host builds find a twin of this file first on their include path.
#pragma once

#include "core/base.cuh"

namespace qfuse::device {

QFUSE_DEVICE u32 to_bits(float x) { return __float_as_uint(x); }
QFUSE_DEVICE float from_bits(u32 bits) { return __uint_as_float(bits); }

QFUSE_DEVICE float add_rn(float a, float b) { return __fadd_rn(a, b); }
QFUSE_DEVICE float mul_rn(float a, float b) { return __fmul_rn(a, b); }
QFUSE_DEVICE float div_rn(float a, float b) { return __fdiv_rn(a, b); }
QFUSE_DEVICE float rcp_rn(float x) { return __frcp_rn(x); }
QFUSE_DEVICE float sqrt_rn(float x) { return __fsqrt_rn(x); }
QFUSE_DEVICE float fma_rn(float a, float b, float c) { return __fmaf_rn(a, b, c); }

QFUSE_DEVICE float mul_ftz(float a, float b) {
  float product;
  asm("mul.rn.ftz.f32 %0, %1, %2;" : "=f"(product) : "f"(a), "f"(b));
  return product;
}

QFUSE_DEVICE float rcp_approx_ftz(float x) {
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(x));
  return reciprocal;
}

// A number wins over NaN.
QFUSE_DEVICE float min_number(float a, float b) { return fminf(a, b); }
QFUSE_DEVICE float max_number(float a, float b) { return fmaxf(a, b); }

// NaN wins over a number.
QFUSE_DEVICE float max_nan(float a, float b) {
  float larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
  return larger;
}

// Both saturate, and turn NaN into 0.
QFUSE_DEVICE i32 ceil_to_i32(float x) { return __float2int_ru(x); }
QFUSE_DEVICE u32 ceil_to_u32(float x) { return __float2uint_ru(x); }

// The nearest whole number to x * Times + Plus, ties to even. Past 2^23 it is only no smaller, and
// below zero only no larger than zero. Small integers have the bits of subnormal floats.
template <int Times, int Plus>
QFUSE_DEVICE i32 nearest_whole(float x) {
  i32 whole;
  asm("fma.rn.f32 %0, %1, %2, %3;" : "=r"(whole) : "f"(x), "r"(Times), "r"(Plus));
  return whole;
}

// Shifts `word` left, and fills it with two numbers, each clamped to `Bits` bits.
template <int Bits, bool Signed>
QFUSE_DEVICE u32 shift_in_clamped(u32 word, i32 low, i32 high) {
  static_assert(Bits == 4 || (Bits == 2 && !Signed));
  if constexpr (Signed) {
    asm("cvt.pack.sat.s4.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
  } else if constexpr (Bits == 4) {
    asm("cvt.pack.sat.u4.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
  } else {
    asm("cvt.pack.sat.u2.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
  }
  return word;
}

// Shifts `word` left by `count`, filling it with the top bits of `source`.
QFUSE_DEVICE u32 shift_in_top_bits(u32 word, u32 source, int count) {
  return __funnelshift_l(source, word, count);
}

// Shifts `word` right by `count`, filling it with the low bits of `source`.
QFUSE_DEVICE u32 shift_in_low_bits(u32 word, u32 source, int count) {
  return __funnelshift_r(word, source, count);
}

QFUSE_DEVICE u32 pack_bf16_pair(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

QFUSE_DEVICE u32 pack_f16_pair(float low, float high) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

QFUSE_DEVICE float widen_f16(u16 bits) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
  return wide;
}

// What was computed from `value` is computed again, instead of being kept in registers.
template <class T>
QFUSE_DEVICE void hide_from_compiler(T& value) {
  QFUSE_UNROLL
  for (u32 i = 0; i < sizeof(T) / 4; ++i)
    asm volatile("" : "+r"(reinterpret_cast<u32*>(&value)[i]));
}

#if __CUDA_ARCH__ >= 890
#define QFUSE_HAS_E4M3_CONVERSIONS

QFUSE_DEVICE u32 pack_e4m3_pair(float low, float high) {
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}

QFUSE_DEVICE u32 e4m3_pair_to_f16(u16 codes) {
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(codes));
  return pair;
}
#endif

}  // namespace qfuse::device
