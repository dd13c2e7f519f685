// Blackwell's FP4 conversions and 256-bit accesses. Headers that come after this one use them. The
// tests' emulator has a twin of this file.
#pragma once

#include "core/base.cuh"

#if defined(__CUDA_ARCH_FAMILY_SPECIFIC__) && __CUDA_ARCH__ >= 1000
#define QFUSE_HAS_NATIVE_CONVERSIONS

namespace qfuse::device {

// The first number goes to the lowest nibble.
QFUSE_DEVICE u32 pack_e2m1_word(const Array<float, 8>& x) {
  u32 word;
  asm("{ .reg .b8 a, b, c, d;"
      " cvt.rn.satfinite.e2m1x2.f32 a, %2, %1; cvt.rn.satfinite.e2m1x2.f32 b, %4, %3;"
      " cvt.rn.satfinite.e2m1x2.f32 c, %6, %5; cvt.rn.satfinite.e2m1x2.f32 d, %8, %7;"
      " mov.b32 %0, {a, b, c, d}; }"
      : "=r"(word)
      : "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3]), "f"(x[4]), "f"(x[5]), "f"(x[6]), "f"(x[7]));
  return word;
}

// Of the lowest byte.
QFUSE_DEVICE u32 e2m1_pair_to_f16(u32 codes) {
  u32 pair;
  asm("{ .reg .b8 a, b, c, d; mov.b32 {a, b, c, d}, %1; cvt.rn.f16x2.e2m1x2 %0, a; }"
      : "=r"(pair)
      : "r"(codes));
  return pair;
}

// Both need an address that is aligned to 32 bytes.
QFUSE_DEVICE void load_eight_words(u32* w, const void* global) {
  asm volatile("ld.global.v8.b32 {%0, %1, %2, %3, %4, %5, %6, %7}, [%8];"
               : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]), "=r"(w[4]), "=r"(w[5]), "=r"(w[6]),
                 "=r"(w[7])
               : "l"(global)
               : "memory");
}

QFUSE_DEVICE void store_eight_words(void* global, const u32* w) {
  asm volatile("st.global.v8.b32 [%8], {%0, %1, %2, %3, %4, %5, %6, %7};"
               :
               : "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(w[4]), "r"(w[5]), "r"(w[6]),
                 "r"(w[7]), "l"(global)
               : "memory");
}

}  // namespace qfuse::device
#endif
