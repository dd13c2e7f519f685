// The emulator's twin of runtime_kernels/ptx/pipeline.cuh, written from the PTX manual's layouts.
#pragma once

#include "core/floats.cuh"
#include "ptx/threads.cuh"

namespace qfuse::device {

template <class T>
const T& aligned_at(const void* address) {
  if (reinterpret_cast<u64>(address) % sizeof(T) != 0)
    emulator::report_fault("a misaligned access");
  return *static_cast<const T*>(address);
}

template <class T>
void copy_async(void* shared, const void* global) {
  // Both are read here, where the sanitizer sees them.
  [[maybe_unused]] const T target = aligned_at<T>(shared);
  const T data = aligned_at<T>(global);
  emulator::start_copy(shared, &data, sizeof(T));
}

inline void copy_async_16_if(bool wanted, void* shared, const void* global) {
  if (wanted) copy_async<Words<4>>(shared, global);
}

inline void copy_async_4_if(bool wanted, void* shared, const void* global) {
  if (wanted) copy_async<u32>(shared, global);
}

inline void commit_copies() { emulator::commit_copies(); }

template <int PendingGroups>
void wait_for_copies() {
  emulator::finish_copies(PendingGroups);
}

inline void prefetch_to_l2(const void* global, u32 bytes) {
  [[maybe_unused]] const Words<4> first = aligned_at<Words<4>>(global);
  [[maybe_unused]] const Words<4> last =
      aligned_at<Words<4>>(static_cast<const u8*>(global) + bytes - 16);
}

template <int Count>
Array<u32, Count> load_matrices(const void* shared_row) {
  const WarpValues<const void*> rows(shared_row);
  Array<u32, Count> words{};
  for (int i = 0; i < Count; ++i) {
    words[i] = aligned_at<Words<4>>(rows[8 * i + lane_index() / 4])[lane_index() % 4];
  }
  return words;
}

template <class T>
void emulate_mma(Array<float, 4>& sums, const Array<u32, 4>& a, u32 b0, u32 b1) {
  const WarpValues<Array<u32, 6>> fragments(Array<u32, 6>{{a[0], a[1], a[2], a[3], b0, b1}});
  for (int i = 0; i < 4; ++i) {
    const int row = lane_index() / 4 + i / 2 * 8;
    const int column = lane_index() % 4 * 2 + i % 2;
    for (int k = 0; k < 16; ++k) {
      const u32 a_pair = fragments[row % 8 * 4 + k % 8 / 2][row / 8 + k / 8 * 2];
      const u32 b_pair = fragments[column * 4 + k % 8 / 2][4 + k / 8];
      sums[i] += T::unpack(a_pair, k % 2) * T::unpack(b_pair, k % 2);
    }
  }
}

inline void mma_bf16(Array<float, 4>& sums, const Array<u32, 4>& a, u32 b0, u32 b1) {
  emulate_mma<BF16>(sums, a, b0, b1);
}

inline void mma_f16(Array<float, 4>& sums, const Array<u32, 4>& a, u32 b0, u32 b1) {
  emulate_mma<F16>(sums, a, b0, b1);
}

inline void arrive_at_cluster_barrier_relaxed() { emulator::arrive_at_cluster(); }
inline void arrive_at_cluster_barrier() { emulator::arrive_at_cluster(); }
inline void wait_at_cluster_barrier() { emulator::wait_for_cluster(); }

inline void store_in_peer(float* shared, int rank, float value) {
  *static_cast<float*>(emulator::address_in_peer(shared, rank)) = value;
}

}  // namespace qfuse::device
