// Thread identity, exchange and ordering. The tests' emulator has a twin of this file.
#pragma once

#include "core/base.cuh"

namespace qfuse::device {

QFUSE_DEVICE int thread_index() { return threadIdx.x; }
QFUSE_DEVICE int lane_index() { return threadIdx.x % kWarpSize; }
QFUSE_DEVICE int warp_index() { return threadIdx.x / kWarpSize; }
QFUSE_DEVICE u32 block_index() { return blockIdx.x; }
QFUSE_DEVICE u32 block_count() { return gridDim.x; }

// Every lane of the warp must take part in a shuffle.
template <class T>
QFUSE_DEVICE T shuffle(T value, int source_lane) {
  return __shfl_sync(~0U, value, source_lane);
}

template <class T>
QFUSE_DEVICE T shuffle_xor(T value, int lane_mask) {
  return __shfl_xor_sync(~0U, value, lane_mask);
}

// With this, the compiler knows that a branch on the index keeps the warp together.
QFUSE_DEVICE u32 uniform_warp_index() { return shuffle(warp_index(), 0); }

QFUSE_DEVICE u32 max_of_warp(u32 value) { return __reduce_max_sync(~0U, value); }

QFUSE_DEVICE void sync_warp() { __syncwarp(); }

// For the first `Threads` of a block.
template <int Threads>
QFUSE_DEVICE void sync_first() {
  asm volatile("bar.sync 1, %0;" ::"n"(Threads) : "memory");
}

QFUSE_DEVICE void sync_block() { __syncthreads(); }
QFUSE_DEVICE bool sync_block_all(bool vote) { return __syncthreads_and(vote) != 0; }

QFUSE_DEVICE void atomic_min(u32* address, u32 value) { atomicMin(address, value); }

QFUSE_DEVICE u8* dynamic_shared_memory() {
  extern __shared__ __align__(1024) u8 dynamic_shared_bytes[];
  return dynamic_shared_bytes;
}

// Programmatic dependent launch. Until the wait, a kernel may overlap those before it in the
// stream, so it may touch no tensor. Both do nothing on a plain launch.
QFUSE_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

QFUSE_DEVICE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

}  // namespace qfuse::device
