// Asynchronous copies, their barriers, and clusters. The tests' emulator has a twin of this file.
#pragma once

#include "core/base.cuh"

namespace qfuse::device {

QFUSE_DEVICE u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

// The condition is a predicate. Behind a branch, the compiler would move the address arithmetic
// there too, and repeat it for every copy.
template <int Bytes>
QFUSE_DEVICE void copy_async_if(bool wanted, void* shared, const void* global) {
  if constexpr (Bytes == 16) {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }"
        :
        : "r"(shared_address(shared)), "l"(global), "r"(u32{wanted})
        : "memory");
  } else {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.ca.shared.global [%0], [%1], %3; }"
        :
        : "r"(shared_address(shared)), "l"(global), "r"(u32{wanted}), "n"(Bytes)
        : "memory");
  }
}

QFUSE_DEVICE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Lies in shared memory. A phase ends when all arrivals, and all bytes that they announced, are in.
struct Barrier {
  u64 state;
};

QFUSE_DEVICE void init_barrier(Barrier& barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(&barrier)), "r"(arrivals)
               : "memory");
}

// Lets the copy engine and the rest of the cluster see new barriers.
QFUSE_DEVICE void publish_barriers() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
#endif
}

// A predicate again. With branches between them, ptxas may run wgmmas one at a time.
QFUSE_DEVICE void arrive_if(bool wanted, Barrier& barrier) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared.b64 _, [%0]; }"
               :
               : "r"(shared_address(&barrier)), "r"(u32{wanted})
               : "memory");
}

QFUSE_DEVICE void arrive_after_copies(Barrier& barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(&barrier))
               : "memory");
}

#if __CUDA_ARCH__ >= 900
#define QFUSE_BARRIER_TEST "mbarrier.try_wait"
#else
#define QFUSE_BARRIER_TEST "mbarrier.test_wait"
#endif

// Waits for the end of the phase with this parity. The one before a new barrier's first is odd.
QFUSE_DEVICE void wait_for_phase(Barrier& barrier, u32 parity) {
  asm volatile("{ .reg .pred p; again: " QFUSE_BARRIER_TEST
               ".parity.shared.b64 p, [%0], %1; @!p bra again; }"
               :
               : "r"(shared_address(&barrier)), "r"(parity)
               : "memory");
}

// The rest needs sm_90. Plans for older GPUs never reach it.

// Traps after four seconds, so that a mistake is an error and not a hang. A long gap between two
// tries is time in which another process had the GPU, and does not count.
QFUSE_DEVICE void wait_for_phase_or_trap(Barrier& barrier, u32 parity) {
  constexpr u32 kMostNanoseconds = 4'000'000'000;
  constexpr u32 kLongestGap = 20'000'000;
  const auto has_ended = [&] {
    u32 ended;
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
        : "=r"(ended)
        : "r"(shared_address(&barrier)), "r"(parity)
        : "memory");
    return ended != 0;
  };
  const auto now = [] {
    u32 nanoseconds;
    asm volatile("mov.u32 %0, %%globaltimer_lo;" : "=r"(nanoseconds));
    return nanoseconds;
  };
  if (has_ended()) return;
  for (u32 last = now(), waited = 0; !has_ended();) {
    const u32 gap = now() - last;
    last += gap;
    waited += lesser(gap, u32{kLongestGap});
    if (waited > kMostNanoseconds) __trap();
  }
}

QFUSE_DEVICE void arrive_expecting(Barrier& barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(&barrier)),
               "r"(bytes)
               : "memory");
}

// The driver's description of a tensor as (byte, row, line or matrix), and of the box to copy.
struct alignas(64) TensorMap {
  u64 words[16];
};

QFUSE_DEVICE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// sm_120 takes a slow path for a target that may lie in another block. Hopper's first compilers
// know no other kind.
#if __CUDA_ARCH__ >= 1000
#define QFUSE_BOX_TARGET "shared::cta"
#else
#define QFUSE_BOX_TARGET "shared::cluster"
#endif

#define QFUSE_COPY_BOX(hint, policy_operand, policy)                                     \
  asm volatile("cp.async.bulk.tensor.3d." QFUSE_BOX_TARGET                               \
               ".global.mbarrier::complete_tx::bytes" hint                               \
               " [%0], [%1, {%2, %3, %4}], [%5]" policy_operand ";"                      \
               :                                                                         \
               : "r"(shared_address(shared)), "l"(&map), "r"(byte), "r"(row), "r"(line), \
                 "r"(shared_address(&barrier)), "l"(policy)                              \
               : "memory")

// What lies outside the tensor arrives as zeros. A box that is `Streamed` leaves L2 first. Any
// policy at all, even the normal one, is slow for lines that many SMs read at once.
template <bool Streamed>
QFUSE_DEVICE void copy_box(void* shared, const TensorMap& map, int byte, int row, int line,
                           Barrier& barrier) {
  if constexpr (Streamed) {
    u64 policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    QFUSE_COPY_BOX(".L2::cache_hint", ", %6", policy);
  } else {
    QFUSE_COPY_BOX("", "", u64{0});
  }
}

// The addresses and the size are multiples of 16.
QFUSE_DEVICE void copy_bytes(void* shared, const void* global, u32 bytes, Barrier& barrier) {
  asm volatile("cp.async.bulk." QFUSE_BOX_TARGET
               ".global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               :
               : "r"(shared_address(shared)), "l"(global), "r"(bytes), "r"(shared_address(&barrier))
               : "memory");
}

// To the same place in each of the cluster's first `Blocks`, and counted on each one's barrier.
template <int Blocks>
QFUSE_DEVICE void copy_box_to_cluster(void* shared, const TensorMap& map, int byte, int row,
                                      Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3, 0}], [%4], %5;"
      :
      : "r"(shared_address(shared)), "l"(&map), "r"(byte), "r"(row), "r"(shared_address(&barrier)),
        "h"(u16{(1 << Blocks) - 1})
      : "memory");
}

QFUSE_DEVICE void prefetch_box(const TensorMap& map, int byte, int row) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, 0}];" ::"l"(&map),
               "r"(byte), "r"(row));
}

// L2 is coherent, so this is safe even while an earlier kernel still writes the data.
// The address and the size are multiples of 16.
QFUSE_DEVICE void prefetch_to_l2(const void* global, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(bytes));
}

// Threads that have ended do not count.
QFUSE_DEVICE void arrive_at_cluster_barrier() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

QFUSE_DEVICE void wait_at_cluster_barrier() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

QFUSE_DEVICE u32 address_in_peer(const void* shared, int rank) {
  u32 remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(remote)
      : "r"(shared_address(shared)), "r"(rank));
  return remote;
}

QFUSE_DEVICE void arrive_at_peer_if(bool wanted, int rank, Barrier& barrier) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cluster.b64 _, [%0]; }"
      :
      : "r"(address_in_peer(&barrier, rank)), "r"(u32{wanted})
      : "memory");
}

// Stores to the place that `shared` has in block `rank`, and counts the bytes on its barrier.
QFUSE_DEVICE void send_to_peer(int rank, void* shared, Words<4> words, Barrier& barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32"
      " [%0], {%1, %2, %3, %4}, [%5];"
      :
      : "r"(address_in_peer(shared, rank)), "r"(words[0]), "r"(words[1]), "r"(words[2]),
        "r"(words[3]), "r"(address_in_peer(&barrier, rank))
      : "memory");
}

}  // namespace qfuse::device
