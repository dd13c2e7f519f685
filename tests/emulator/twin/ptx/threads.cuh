// The emulator's twin of runtime_kernels/ptx/threads.cuh.
#pragma once

#include "core/base.cuh"
#include "machine.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): CUDA's own keywords
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static  // only clusters run blocks together, and they use dynamic memory
// NOLINTEND(bugprone-reserved-identifier)

namespace qfuse::device {

inline int thread_index() { return emulator::position().thread; }
inline int lane_index() { return thread_index() % kWarpSize; }
inline int warp_index() { return thread_index() / kWarpSize; }
inline u32 uniform_warp_index() { return warp_index(); }
inline u32 block_index() { return emulator::position().block; }
inline u32 block_count() { return emulator::position().blocks; }

template <class T>
struct WarpValues {
  explicit WarpValues(const T& mine) : all(emulator::exchange_in_warp(&mine, sizeof(T))) {}
  const T& operator[](int lane) const { return *reinterpret_cast<const T*>(all.bytes[lane]); }

  const emulator::LaneData& all;
};

template <class T>
T shuffle(T value, int source_lane) {
  return WarpValues<T>(value)[source_lane & (kWarpSize - 1)];
}

template <class T>
T shuffle_xor(T value, int lane_mask) {
  return shuffle(value, lane_index() ^ lane_mask);
}

inline u32 max_of_warp(u32 value) {
  const WarpValues<u32> all(value);
  for (int lane = 0; lane < kWarpSize; ++lane) value = greater(value, all[lane]);
  return value;
}

inline void sync_warp() { shuffle(0, 0); }

template <int Threads>
void sync_first() {
  emulator::sync_first(Threads);
}

inline void sync_block() { emulator::vote_in_block(true); }
inline bool sync_block_all(bool vote) { return emulator::vote_in_block(vote); }
inline void atomic_min(u32* address, u32 value) { *address = lesser(*address, value); }
inline u8* dynamic_shared_memory() { return emulator::shared_memory(); }

// Emulated kernels never overlap.
inline void let_next_kernel_start() {}
inline void wait_for_earlier_kernels() {}

}  // namespace qfuse::device
