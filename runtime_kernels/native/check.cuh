// The kernel that compares Blackwell's FP4 conversions and wide accesses with the plain ones.
#pragma once

// clang-format off
#include "ptx/native.cuh"
// clang-format on
#include "formats/minifloats.cuh"
#include "native/check_sizes.cuh"
#include "ptx/threads.cuh"
#include "rowwise/chunk.cuh"

namespace qfuse::device::qfuse_native_check_parts {

// The threads share out all signs and exponents. Three bits of mantissa reach every tie, and each
// is tried with both its neighbours, at every place of a word.
QFUSE_DEVICE bool encodes_alike(u32 sign_and_exponent) {
  bool agreed = true;
  QFUSE_NO_UNROLL
  for (u32 turn = 0; turn < 3 * 8; ++turn) {
    Array<float, 8> x;
    QFUSE_UNROLL
    for (u32 i = 0; i < 8; ++i) {
      x[i] = from_bits((sign_and_exponent << 23 | (i + turn) % 8 << 20) + turn / 8 - 1);
      if (!is_finite(x[i])) x[i] = 0.0F;  // such a block's codes are masked
    }
    agreed &= E2m1Code::encode(x.items, 1.0F, 0) == E2m1Code::encode_plainly(x.items, 1.0F);
  }
  return agreed;
}

QFUSE_DEVICE bool decodes_alike([[maybe_unused]] u32 word) {
  bool agreed = true;
#ifdef QFUSE_HAS_NATIVE_CONVERSIONS
  QFUSE_UNROLL
  for (int i = 0; i < 8; ++i) {
    agreed &= to_bits(E2m1Code::decode_in(word, i)) ==
              to_bits(kCodeValues<E2m1Code>[code_in<E2m1Code>(word, i)]);
  }
#endif
  return agreed;
}

QFUSE_DEVICE bool moves_alike(Words<12>& scratch, u32 seed) {
  Words<8> words;
  QFUSE_UNROLL
  for (int i = 0; i < 8; ++i) words[i] = 8 * seed + i + 1;
  store_words(&scratch, words);
  const Words<8> loaded = load_words<8>(&scratch);
  const volatile u32* const stored = scratch.items;
  bool agreed = stored[8] == 0;
  QFUSE_UNROLL
  for (int i = 0; i < 8; ++i) agreed &= loaded[i] == words[i] && stored[i] == words[i];
  return agreed;
}

struct Arguments {
  NativeCheckMemory* memory;
};

// NOLINTNEXTLINE(misc-definitions-in-headers): this header is a whole translation unit
extern "C" __global__ void qfuse_native_check(const Arguments args) {
  const int index = static_cast<int>(block_index()) * kNativeCheckThreads + thread_index();
  const u32 bytes = index % 256 * 0x01010101U ^ 0x935A2100U;
  args.memory->agreed[index] = encodes_alike(index) && decodes_alike(bytes) &&
                               moves_alike(args.memory->scratch[index], index);
}

}  // namespace qfuse::device::qfuse_native_check_parts
