// Any 4-bit code: a byte of two codes becomes a pair with one load from shared memory.
#pragma once

#include "core/warp.cuh"
#include "decode/decoder.cuh"
#include "decode/table_size.cuh"

namespace qfuse::device {

// The table begins the block's shared memory. Each lane has its own copy of the 256 entries, in its
// own bank, so no data can cause a conflict. With `MayConvert`, a GPU that can convert the codes to
// the activations' type does so instead.
template <class Format, class Activation, bool MayConvert = false>
struct TableDecoder : StepDecoder<Format> {
  using Code = typename Format::Code;

  static constexpr float kMultiple = Code::template kTableMultiple<Activation>;
  static constexpr int kTableBytes = kPairTableBytes;
  static constexpr float kSumFactor = 1.0F / kMultiple;

  static constexpr bool kNeedsTable = !MayConvert || !Code::kConverts || Activation::kIsBf16;

  template <int Threads>
  static QFUSE_DEVICE void fill_table() {
    if (!kNeedsTable) return;
    fill_table_with<Threads>(kMultiple, [](float low, float high) {
      const u32 pair = Activation::pack(low, high);
      return Words<4>{{{pair, pair, pair, pair}}};
    });
  }

  // entries(low, high) gives those of four neighbouring lanes.
  template <int Threads, class Entries>
  static QFUSE_DEVICE void fill_table_with(float multiple, Entries entries) {
    constexpr int kVectors = kTableBytes / 16;
    // From immediates, because a load would delay the block's start.
    constexpr Array<float, 16> kValues = Code::values();
    LaneTable<float> values{};
    QFUSE_UNROLL
    for (int code = 0; code < 16; ++code) {
      values.entry = fma_rn(lane_index() == code ? multiple : 0.0F, kValues[code], values.entry);
    }
    QFUSE_UNROLL
    for (int first = 0; first < kVectors; first += Threads) {
      const u32 vector = first + thread_index();
      if (kVectors % Threads != 0 && vector >= kVectors) break;
      const u32 byte = vector / (kEntryBytes / 16);
      const float low = values[code_in<Code>(byte, 0)];
      const float high = values[code_in<Code>(byte, 1)];
      reinterpret_cast<Words<4>*>(dynamic_shared_memory())[vector] = entries(low, high);
    }
  }

  template <class Codes, class Span>
  static QFUSE_DEVICE u32 pair(const Codes& words, int i, const Span& /*span*/) {
    if constexpr (kNeedsTable) {
      const u32 bank = 4 * lane_index();
      return look_up_byte(dynamic_shared_memory() + bank, words[i / 4], i % 4, kEntryBytes);
    } else {
      return Code::f16_pair_in(words[i / 4], i % 4);
    }
  }

 private:
  static constexpr int kEntryBytes = 4 * kWarpSize;
};

}  // namespace qfuse::device
