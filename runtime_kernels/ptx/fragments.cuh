// Tensor cores, and the pairs of 16-bit floats that feed them. The tests' emulator has a twin of
// this file.
#pragma once

#include "ptx/pipeline.cuh"

namespace qfuse::device {

// Lanes 8i to 8i + 7 name the 16-byte rows of matrix i. Lane 4g + t gets word t of each row g.
template <int Count>
QFUSE_DEVICE Array<u32, Count> load_matrices(const void* shared_row) {
  Array<u32, Count> words;
  if constexpr (Count == 2) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(shared_address(shared_row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(shared_row)));
  }
  return words;
}

#define QFUSE_MMA_16X8X16(type)                                              \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

template <class Float>
QFUSE_DEVICE void multiply_fragments(Array<float, 4>& sums, const Array<u32, 4>& a, u32 b0,
                                     u32 b1) {
  if constexpr (Float::kIsBf16) {
    QFUSE_MMA_16X8X16("bf16");
  } else {
    QFUSE_MMA_16X8X16("f16");
  }
}

// Unlike a shift, this costs nothing as the factor below.
QFUSE_DEVICE u16 high_half(u32 word) {
  u16 high;
  asm("{ .reg .b16 low; mov.b32 {low, %0}, %1; }" : "=h"(high) : "r"(word));
  return high;
}

// pair * factor + addend, in both halves.
template <class Float>
QFUSE_DEVICE u32 fma_pair(u32 pair, u16 factor, u32 addend) {
  if constexpr (Float::kIsBf16) {
    asm("{ .reg .b32 f; mov.b32 f, {%1, %1}; fma.rn.bf16x2 %0, %0, f, %2; }"
        : "+r"(pair)
        : "h"(factor), "r"(addend));
  } else {
    asm("{ .reg .b32 f; mov.b32 f, {%1, %1}; fma.rn.f16x2 %0, %0, f, %2; }"
        : "+r"(pair)
        : "h"(factor), "r"(addend));
  }
  return pair;
}

template <class Float>
QFUSE_DEVICE u32 multiply_pairs(u32 a, u32 b) {
  if constexpr (Float::kIsBf16) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(0x80008000U));
  } else {
    asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  }
  return a;
}

// The word that lies factor * (byte `index` of word) bytes after `shared`. One instruction makes
// its address, and that stays off the logic pipe.
QFUSE_DEVICE u32 look_up_byte(const void* shared, u32 word, int index, u32 factor) {
  const u32 address = __dp4a(word, factor << (8 * index), shared_address(shared));
  return *static_cast<const u32*>(__cvta_shared_to_generic(address));
}

// factor * (byte `index` of word), for a factor of 16 bits.
QFUSE_DEVICE u32 multiply_byte(u32 word, int index, u32 factor) {
  const u32 factors = factor << (index % 2 * 16);
  return index < 2 ? __dp2a_lo(factors, word, 0U) : __dp2a_hi(factors, word, 0U);
}

// (word & mask) | set. With two constants, the compiler would take two instructions.
QFUSE_DEVICE u32 mask_and_set(u32 word, u32 mask, u32 set) {
  asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(word) : "r"(mask), "r"(set));
  return word;
}

// Each nibble of `choice` names one of the eight bytes.
QFUSE_DEVICE u32 pick_bytes(u32 low, u32 high, u32 choice) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(choice));
  return low;
}

}  // namespace qfuse::device
