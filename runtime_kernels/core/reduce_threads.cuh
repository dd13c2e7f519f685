// Reductions across the threads of a block, in the order that core/reduction.cuh lays down.
#pragma once

#include "core/reduction.cuh"
#include "core/warp.cuh"

namespace qfuse::device {

// Each aligned run of `Run` threads holds consecutive values, `Passes` times over, and every thread
// gets its run's result. A run is a power of two of lanes or some whole warps; in the second case
// all `Threads` must take part.
template <class Op, int Run, int Threads, int Passes>
QFUSE_DEVICE float reduce_threads(Array<float, Passes> values) {
  QFUSE_UNROLL
  for (int pass = 0; pass < Passes; ++pass) {
    values[pass] = reduce_lanes<lesser(Run, kWarpSize)>(values[pass], Op::join);
  }
  if constexpr (Run <= kWarpSize) {
    return reduce_array<Op>(values);
  } else {
    constexpr int kWarps = Run / kWarpSize;
    constexpr int kParts = kWarps * Passes;
    constexpr int kLanes = lesser(next_power_of_two(kParts), kWarpSize);
    constexpr int kPartsEach = next_power_of_two(kParts) / kLanes;
    __shared__ float all_parts[Threads / Run][kParts];
    float* const parts = all_parts[thread_index() / Run];
    QFUSE_UNROLL
    for (int pass = 0; pass < Passes; ++pass) {
      if (lane_index() == 0) parts[pass * kWarps + warp_index() % kWarps] = values[pass];
    }
    sync_block();
    Array<float, kPartsEach> mine;
    QFUSE_UNROLL
    for (int i = 0; i < kPartsEach; ++i) {
      const int part = lane_index() % kLanes * kPartsEach + i;
      mine[i] = part < kParts ? parts[part] : Op::identity();
    }
    sync_block();
    return reduce_lanes<kLanes>(reduce_array<Op>(mine), Op::join);
  }
}

template <int Run, int Threads>
QFUSE_DEVICE float max_of_threads(float value) {
  return reduce_threads<op::RowMax, Run, Threads>(Array<float, 1>{{value}});
}

}  // namespace qfuse::device
