// Reductions across the threads of a block, in the order that core/reduction.cuh lays down.
#pragma once

#include "core/reduction.cuh"
#include "core/warp.cuh"

namespace qfuse::device {

// An op on another type overloads this.
template <int Lanes, class Op>
QFUSE_DEVICE float join_lanes(Op /*op*/, float value) {
  return reduce_lanes<Lanes>(value, Op::join);
}

// Each aligned run of `Run` threads holds consecutive values, `Passes` times over, and every thread
// gets its run's result. A run is a power of two of lanes or some whole warps; in the second case
// all `Threads` must take part.
template <class Op, int Run, int Threads, class T, int Passes>
QFUSE_DEVICE T reduce_threads(Array<T, Passes> values) {
  QFUSE_UNROLL
  for (int pass = 0; pass < Passes; ++pass) {
    values[pass] = join_lanes<lesser(Run, kWarpSize)>(Op{}, values[pass]);
  }
  if constexpr (Run <= kWarpSize) {
    return reduce_array<Op>(values);
  } else {
    constexpr int kWarps = Run / kWarpSize;
    constexpr int kParts = kWarps * Passes;
    constexpr int kLanes = lesser(next_power_of_two(kParts), kWarpSize);
    constexpr int kPartsEach = next_power_of_two(kParts) / kLanes;
    __shared__ T all_parts[Threads / Run][kParts];
    T* const parts = all_parts[thread_index() / Run];
    QFUSE_UNROLL
    for (int pass = 0; pass < Passes; ++pass) {
      if (lane_index() == 0) parts[pass * kWarps + warp_index() % kWarps] = values[pass];
    }
    sync_block();
    Array<T, kPartsEach> mine;
    QFUSE_UNROLL
    for (int i = 0; i < kPartsEach; ++i) {
      const int part = lane_index() % kLanes * kPartsEach + i;
      mine[i] = part < kParts ? parts[part] : Op::identity();
    }
    sync_block();
    return join_lanes<kLanes>(Op{}, reduce_array<Op>(mine));
  }
}

}  // namespace qfuse::device
