// Decodes a byte of two 4-bit codes to two 16-bit floats with one shared-memory load.
#pragma once

#include "core/warp.cuh"
#include "formats/format.cuh"

namespace qfuse::device {

// Each lane has its own copy of the 256 entries, in its own bank, so no data can cause a conflict.
// The values are Code::kExactMultiple times too large.
template <class Code, class Activation>
struct PairTable {
  static constexpr int kEntryBytes = 4 * kWarpSize;
  static constexpr int kVectorsPerEntry = kEntryBytes / 16;
  static constexpr int kVectors = 256 * kVectorsPerEntry;

  Words<4> vectors[kVectors];

  template <int Threads>
  QFUSE_DEVICE void fill() {
    LaneTable<float> values = spread_over_lanes(kCodeValues<Code>);
    values.entry = mul_rn(values.entry, Code::kExactMultiple);
    QFUSE_UNROLL
    for (int first = 0; first < kVectors; first += Threads) {
      const int vector = first + thread_index();
      if (kVectors % Threads != 0 && vector >= kVectors) break;
      const u32 byte = vector / kVectorsPerEntry;
      const float low = values[code_in<Code>(byte, 0)];
      const float high = values[code_in<Code>(byte, 1)];
      const u32 pair = Activation::pack(low, high);
      vectors[vector] = {{{pair, pair, pair, pair}}};
    }
  }

  QFUSE_DEVICE u32 decode(u32 word, int byte) const {
    const u32 offset = add_scaled_byte(4 * lane_index(), word, byte, kEntryBytes);
    return *reinterpret_cast<const u32*>(reinterpret_cast<const u8*>(vectors) + offset);
  }
};

}  // namespace qfuse::device
