// The emulator's twin of runtime_kernels/ptx/pipeline.cuh.
#pragma once

#include "ptx/threads.cuh"
#include "tensor_map.hpp"

namespace qfuse::device {

inline u32 shared_address(const void* pointer) {
  return static_cast<u32>(static_cast<const u8*>(pointer) - dynamic_shared_memory());
}

template <class T>
const T& aligned_at(const void* address) {
  if (reinterpret_cast<u64>(address) % sizeof(T) != 0)
    emulator::report_fault("a misaligned access");
  return *static_cast<const T*>(address);
}

template <int Bytes>
void copy_async_if(bool wanted, void* shared, const void* global) {
  if (!wanted) return;
  // Both are read here, where the sanitizer sees them.
  [[maybe_unused]] const auto target = aligned_at<Words<Bytes / 4>>(shared);
  const auto data = aligned_at<Words<Bytes / 4>>(global);
  emulator::start_copy(shared, &data, Bytes);
}

inline void wait_for_copies() { emulator::finish_copies(); }

struct Barrier {
  u64 state;
};

inline void init_barrier(Barrier& barrier, u32 arrivals) {
  barrier.state = 0;  // for the sanitizer to see
  emulator::init_barrier(&barrier, arrivals);
}

inline void publish_barriers() {}

inline void arrive_if(bool wanted, Barrier& barrier) {
  if (wanted) emulator::arrive(&barrier, 0);
}

inline void arrive_expecting(Barrier& barrier, u32 bytes) { emulator::arrive(&barrier, bytes); }

inline void arrive_after_copies(Barrier& barrier) {
  emulator::hand_copies_to(&barrier, /*counted=*/false);
  arrive_if(true, barrier);
}

inline void wait_for_phase(Barrier& barrier, u32 parity) {
  emulator::wait_for_phase(&barrier, parity);
}

// The machine reports a deadlock by itself.
inline void wait_for_phase_or_trap(Barrier& barrier, u32 parity) {
  wait_for_phase(barrier, parity);
}

inline void copy_bytes(void* shared, const void* global, u32 bytes, Barrier& barrier) {
  for (u32 i = 0; i < bytes; i += 16) {
    copy_async_if<16>(true, static_cast<u8*>(shared) + i, static_cast<const u8*>(global) + i);
  }
  emulator::hand_copies_to(&barrier, /*counted=*/true);
}

struct alignas(64) TensorMap {
  emulator::TensorMap fields;
  u8 unused[128 - sizeof(fields)];
};

inline void prefetch_map(const TensorMap& /*map*/) {}
inline void prefetch_box(const TensorMap& /*map*/, int /*byte*/, int /*row*/) {}

inline void copy_box_to(int rank, void* shared, const TensorMap& map, int byte, int row, int line,
                        Barrier& barrier) {
  const emulator::TensorMap& tensor = map.fields;
  const auto first = shared_address(shared);
  if (first % kLineBytes != 0) emulator::report_fault("a misaligned box");
  u8* const target = static_cast<u8*>(emulator::address_in_peer(dynamic_shared_memory(), rank));
  const Words<4> zeros{};
  for (u32 i = 0; i < tensor.box[1] * tensor.box[2] * kLineBytes; i += 16) {
    const u64 x = byte + i % kLineBytes;
    const u64 y = row + i / kLineBytes % tensor.box[1];
    const u64 z = line + i / kLineBytes / tensor.box[1];
    const bool inside = x < tensor.sizes[0] && y < tensor.sizes[1] && z < tensor.sizes[2];
    const void* source = &zeros;
    if (inside) source = tensor.data + x + y * tensor.strides[0] + z * tensor.strides[1];
    const u32 place = first + i;
    copy_async_if<16>(true, target + (place ^ place / kLineBytes % 8 * 16), source);
  }
  emulator::hand_copies_to(emulator::address_in_peer(&barrier, rank), /*counted=*/true);
}

template <bool Streamed>
void copy_box(void* shared, const TensorMap& map, int byte, int row, int line, Barrier& barrier) {
  copy_box_to(emulator::position().rank, shared, map, byte, row, line, barrier);
}

template <int Blocks>
void copy_box_to_cluster(void* shared, const TensorMap& map, int byte, int row, Barrier& barrier) {
  for (int rank = 0; rank < Blocks; ++rank) copy_box_to(rank, shared, map, byte, row, 0, barrier);
}

inline void prefetch_to_l2(const void* global, u32 bytes) {
  [[maybe_unused]] const Words<4> first = aligned_at<Words<4>>(global);
  [[maybe_unused]] const Words<4> last =
      aligned_at<Words<4>>(static_cast<const u8*>(global) + bytes - 16);
}

inline void arrive_at_cluster_barrier() { emulator::arrive_at_cluster(); }
inline void wait_at_cluster_barrier() { emulator::wait_for_cluster(); }

inline void arrive_at_peer_if(bool wanted, int rank, Barrier& barrier) {
  if (wanted) emulator::arrive(emulator::address_in_peer(&barrier, rank), 0);
}

inline void send_to_peer(int rank, void* shared, Words<4> words, Barrier& barrier) {
  copy_async_if<16>(true, emulator::address_in_peer(shared, rank), &words);
  emulator::hand_copies_to(emulator::address_in_peer(&barrier, rank), /*counted=*/true);
}

}  // namespace qfuse::device
