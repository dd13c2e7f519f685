// Reductions and small tables across the lanes of a warp.
#pragma once

#include "ptx/scalar.cuh"
#include "ptx/threads.cuh"

namespace qfuse::device {

// Every lane gets the reduction of its aligned run of `Lanes` lanes.
template <int Lanes, class Combine>
QFUSE_DEVICE float reduce_lanes(float value, Combine combine) {
  QFUSE_UNROLL
  for (int distance = 1; distance < Lanes; distance *= 2) {
    value = combine(value, shuffle_xor(value, distance));
  }
  return value;
}

QFUSE_DEVICE u32 inclusive_lane_sum(u32 value) {
  QFUSE_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const u32 before = shuffle(value, (lane_index() - distance) & (kWarpSize - 1));
    if (lane_index() >= distance) value += before;
  }
  return value;
}

// A table with one entry in each lane's registers: a lookup needs no memory and no barrier,
// but the whole warp must look up together.
template <class T>
struct LaneTable {
  T entry;
  QFUSE_DEVICE T operator[](int index) const { return shuffle(entry, index); }
};

template <class T, int Size>
QFUSE_DEVICE LaneTable<T> spread_over_lanes(const Array<T, Size>& table) {
  return {table[lane_index() % Size]};
}

}  // namespace qfuse::device
