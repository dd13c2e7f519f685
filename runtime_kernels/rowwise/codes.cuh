// The packed codes of a chunk.
#pragma once

#include "core/base.cuh"

namespace qfuse::device {

template <class Code, int Size>
struct ChunkCodes {
  static constexpr int kPerByte = 8 / Code::kBits;
  static constexpr int kBytes = Size / kPerByte;
  static constexpr int kWords = ceil_div(kBytes, 4);
  Words<kWords> words;

  template <class C>
  static QFUSE_DEVICE ChunkCodes load(const u8* packed, C chunk) {
    const u8* const bytes = packed + u64(chunk.first) / kPerByte;
    ChunkCodes codes{};
    if (!chunk.full() || kBytes == 1) {
      QFUSE_UNROLL
      for (int i = 0; i < kBytes; ++i) {
        if (chunk.has(i * kPerByte)) codes.words[i / 4] |= u32{bytes[i]} << (8 * (i % 4));
      }
    } else if (kBytes == 2) {
      codes.words[0] = *reinterpret_cast<const u16*>(bytes);
    } else {
      codes = *reinterpret_cast<const ChunkCodes*>(bytes);
    }
    return codes;
  }

  template <class C>
  QFUSE_DEVICE void store(u8* packed, C chunk) const {
    static_assert(kBytes % 4 == 0);
    u8* const bytes = packed + u64(chunk.first) / kPerByte;
    if (chunk.full()) {
      *reinterpret_cast<ChunkCodes*>(bytes) = *this;
      return;
    }
    QFUSE_UNROLL
    for (int i = 0; i < kBytes; ++i) {
      if (chunk.has(i * kPerByte)) bytes[i] = static_cast<u8>(words[i / 4] >> (8 * (i % 4)));
    }
  }
};

}  // namespace qfuse::device
