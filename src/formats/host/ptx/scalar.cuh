// The host's twin of runtime_kernels/ptx/scalar.cuh. With it, the CPU reference and the emulator
// run the same format code as the GPU. It must be compiled without multiply-add contraction.
#pragma once

// The kernel headers call the C math functions unqualified, as CUDA declares them.
#include <math.h>  // NOLINT(modernize-deprecated-headers)

#include "core/base.cuh"

namespace qfuse::device {

inline u32 to_bits(float x) { return __builtin_bit_cast(u32, x); }
inline float from_bits(u32 bits) { return __builtin_bit_cast(float, bits); }

inline float add_rn(float a, float b) { return a + b; }
inline float mul_rn(float a, float b) { return a * b; }
inline float div_rn(float a, float b) { return a / b; }
inline float rcp_rn(float x) { return 1.0F / x; }
inline float sqrt_rn(float x) { return sqrtf(x); }
inline float fma_rn(float a, float b, float c) { return fmaf(a, b, c); }

inline float flush_subnormal(float x) { return fabsf(x) < 0x1p-126F ? copysignf(0.0F, x) : x; }

inline float mul_ftz(float a, float b) {
  return flush_subnormal(flush_subnormal(a) * flush_subnormal(b));
}

// For 1 + i / 1024, the ulps by which an H100's approximate reciprocal exceeds the quotient.
inline constexpr auto kReciprocalErrors = [] {
  Array<signed char, 1024> errors{};
  constexpr int kAbove[] = {
      11,  17,  18,  20,  48,  91,  97,  98,  104, 105, 113, 138, 147, 148, 153, 203, 204, 209,
      225, 226, 252, 260, 296, 298, 304, 305, 346, 371, 386, 395, 396, 403, 408, 409, 417, 425,
      439, 449, 453, 454, 458, 467, 481, 488, 498, 505, 507, 519, 520, 521, 528, 531, 543, 547,
      563, 564, 627, 647, 648, 650, 651, 667, 675, 676, 687, 700, 701, 724, 728, 785, 786, 787,
      789, 805, 807, 813, 823, 872, 874, 876, 878, 893, 920, 923, 928, 944, 968, 987, 988, 997};
  constexpr int kBelow[] = {6,   14,  32,  46,  62,  70,  77,  86,  87,  88,  126,  127, 135, 160,
                            176, 179, 214, 219, 221, 274, 287, 325, 349, 401, 415,  443, 445, 473,
                            474, 558, 614, 751, 783, 950, 954, 956, 957, 965, 1010, 1016};
  for (const int i : kAbove) errors[i] = 1;
  for (const int i : kBelow) errors[i] = -1;
  return errors;
}();

// Equals the H100 for every bf16 and f16 value; for other floats it may be one ulp off.
inline float rcp_approx_ftz(float x) {
  const float quotient = flush_subnormal(1.0F / flush_subnormal(x));
  const u32 mantissa = to_bits(x) & 0x7FFFFFU;
  if (!isnormal(quotient) || (mantissa & 0x1FFFU) != 0) return quotient;
  return from_bits(to_bits(quotient) + kReciprocalErrors[static_cast<int>(mantissa >> 13)]);
}

inline float min_number(float a, float b) { return b < a || isnan(a) ? b : a; }
inline float max_number(float a, float b) { return b > a || isnan(a) ? b : a; }

inline float max_nan(float a, float b) {
  if (isunordered(a, b)) return from_bits(0x7FFFFFFFU);
  return a == b ? from_bits(to_bits(a) & to_bits(b)) : greater(a, b);  // +0 beats -0
}

inline i64 ceil_within(float x, double lowest, double highest) {
  if (isnan(x)) return 0;
  const double limited = greater(lowest, lesser<double>(x, highest));
  const auto truncated = static_cast<i64>(limited);
  return truncated + (static_cast<double>(truncated) < limited ? 1 : 0);
}

inline i32 ceil_to_i32(float x) { return static_cast<i32>(ceil_within(x, -0x1p31, 0x1p31 - 1)); }
inline u32 ceil_to_u32(float x) { return static_cast<u32>(ceil_within(x, 0, 0x1p32 - 1)); }

// Subnormal arithmetic is slow on a CPU, so this rounds beside 2^23 instead.
template <int Times, int Plus>
i32 nearest_whole(float x) {
  const float sum = greater(x * Times + (0x1p23F + Plus), 0x1p23F);
  return static_cast<i32>(to_bits(sum) - to_bits(0x1p23F));
}

template <int Bits, bool Signed>
u32 shift_in_clamped(u32 word, i32 low, i32 high) {
  constexpr i32 kMask = (1 << Bits) - 1;
  constexpr i32 kLeast = Signed ? -(1 << (Bits - 1)) : 0;
  const auto field = [](i32 x) { return greater(kLeast, lesser(x, kLeast + kMask)) & kMask; };
  return word << (2 * Bits) | field(high) << Bits | field(low);
}

inline u32 shift_in_top_bits(u32 word, u32 source, int count) {
  return word << count | source >> (32 - count);
}

inline u32 shift_in_low_bits(u32 word, u32 source, int count) {
  return word >> count | source << (32 - count);
}

inline u32 bf16_bits(float x) {
  if (isnan(x)) return 0x7FFF;
  return (to_bits(x) + 0x7FFFU + (to_bits(x) >> 16 & 1U)) >> 16;
}

inline u32 f16_bits(float x) {
  if (isnan(x)) return 0x7FFF;
  // The addend leaves ten mantissa bits; 2^16 is where infinity lies in f16's own exponent.
  const float limited = lesser(fabsf(x), 0x1p16F);
  const float addend = from_bits((to_bits(greater(limited, 0x1p-14F)) & 0x7F800000U) + (13U << 23));
  return (to_bits(x) >> 16 & 0x8000U) | to_bits((limited + addend - addend) * 0x1p-112F) >> 13;
}

inline u32 pack_bf16_pair(float low, float high) { return bf16_bits(low) | bf16_bits(high) << 16; }
inline u32 pack_f16_pair(float low, float high) { return f16_bits(low) | f16_bits(high) << 16; }

inline float widen_f16(u16 bits) {
  const u32 shifted = (bits & 0x8000U) << 16 | (bits & 0x7FFFU) << 13;
  if ((bits & 0x7C00U) == 0x7C00U) return from_bits(shifted | 0x7F800000U);
  return from_bits(shifted) * 0x1p112F;
}

template <class T>
void hide_from_compiler(T& /*value*/) {}

}  // namespace qfuse::device
