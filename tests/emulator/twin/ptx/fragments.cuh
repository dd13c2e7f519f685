// The emulator's twin of runtime_kernels/ptx/fragments.cuh, written from the PTX manual's layouts.
#pragma once

#include "core/floats.cuh"
#include "ptx/pipeline.cuh"

namespace qfuse::device {

template <int Count>
Array<u32, Count> load_matrices(const void* shared_row) {
  // Read here, because the stage may be refilled before the last lane runs again.
  const WarpValues<Words<4>> rows(aligned_at<Words<4>>(shared_row));
  Array<u32, Count> words{};
  for (int i = 0; i < Count; ++i) words[i] = rows[8 * i + lane_index() / 4][lane_index() % 4];
  return words;
}

template <class Float>
void multiply_fragments(Array<float, 4>& sums, const Array<u32, 4>& a, u32 b0, u32 b1) {
  const auto widened = [](u32 pair) {
    return Array<float, 2>{{Float::unpack(pair, 0), Float::unpack(pair, 1)}};
  };
  using Fragments = Array<Array<float, 2>, 6>;
  const WarpValues<Fragments> all(Fragments{
      {widened(a[0]), widened(a[1]), widened(a[2]), widened(a[3]), widened(b0), widened(b1)}});
  for (int i = 0; i < 4; ++i) {
    const int row = lane_index() / 4 + i / 2 * 8;
    const int column = lane_index() % 4 * 2 + i % 2;
    for (int k = 0; k < 16; k += 2) {
      const float* const left = all[row % 8 * 4 + k % 8 / 2].items[row / 8 + k / 8 * 2].items;
      const float* const right = all[column * 4 + k % 8 / 2].items[4 + k / 8].items;
      sums.items[i] += left[0] * right[0] + left[1] * right[1];
    }
  }
}

inline u16 high_half(u32 word) { return static_cast<u16>(word >> 16); }

template <class Float>
u32 fma_pair(u32 pair, u16 factor, u32 addend) {
  const auto half = [&](int i) {
    return fma_rn(Float::unpack(pair, i), Float::unpack(factor, 0), Float::unpack(addend, i));
  };
  return Float::pack(half(0), half(1));
}

template <class Float>
u32 multiply_pairs(u32 a, u32 b) {
  const auto half = [&](int i) { return mul_rn(Float::unpack(a, i), Float::unpack(b, i)); };
  return Float::pack(half(0), half(1));
}

inline u32 multiply_byte(u32 word, int index, u32 factor) {
  return factor * (word >> (8 * index) & 0xFFU);
}

inline u32 look_up_byte(const void* shared, u32 word, int index, u32 factor) {
  return aligned_at<u32>(static_cast<const u8*>(shared) + multiply_byte(word, index, factor));
}

inline u32 mask_and_set(u32 word, u32 mask, u32 set) { return (word & mask) | set; }

inline u32 pick_bytes(u32 low, u32 high, u32 choice) {
  const u64 all = u64{high} << 32 | low;
  u32 picked = 0;
  for (int i = 0; i < 4; ++i)
    picked |= static_cast<u32>(all >> 8 * (choice >> 4 * i & 7) & 0xFF) << 8 * i;
  return picked;
}

}  // namespace qfuse::device
