// Asynchronous copies, tensor cores and clusters. The tests' emulator has a twin of this file.
#pragma once

#include "core/base.cuh"

namespace qfuse::device {

QFUSE_DEVICE u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

// These take their condition as a predicate. Behind a branch, the compiler would move the address
// arithmetic there too, and repeat it for every copy.
QFUSE_DEVICE void copy_async_16_if(bool wanted, void* shared, const void* global) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }"
      :
      : "r"(shared_address(shared)), "l"(global), "r"(u32{wanted})
      : "memory");
}

QFUSE_DEVICE void copy_async_4_if(bool wanted, void* shared, const void* global) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.ca.shared.global [%0], [%1], 4; }"
               :
               : "r"(shared_address(shared)), "l"(global), "r"(u32{wanted})
               : "memory");
}

QFUSE_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PendingGroups>
QFUSE_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PendingGroups) : "memory");
}

// L2 is coherent, so this is safe even while an earlier kernel still writes the data.
// The address and the size are multiples of 16.
QFUSE_DEVICE void prefetch_to_l2([[maybe_unused]] const void* global, [[maybe_unused]] u32 bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(bytes));
#endif
}

// Lanes 8i to 8i + 7 name the 16-byte rows of matrix i. Lane 4g + t gets word t of each row g.
template <int Count>
QFUSE_DEVICE Array<u32, Count> load_matrices(const void* shared_row) {
  Array<u32, Count> words;
  if constexpr (Count == 2) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(shared_address(shared_row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(shared_row)));
  }
  return words;
}

#define QFUSE_MMA_16X8X16(type)                                              \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

QFUSE_DEVICE void mma_bf16(Array<float, 4>& sums, const Array<u32, 4>& a, u32 b0, u32 b1) {
  QFUSE_MMA_16X8X16("bf16");
}

QFUSE_DEVICE void mma_f16(Array<float, 4>& sums, const Array<u32, 4>& a, u32 b0, u32 b1) {
  QFUSE_MMA_16X8X16("f16");
}

// Clusters need sm_90; plans for older GPUs never reach these.
QFUSE_DEVICE void arrive_at_cluster_barrier_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

QFUSE_DEVICE void arrive_at_cluster_barrier() {
  asm volatile("barrier.cluster.arrive;" ::: "memory");
}

QFUSE_DEVICE void wait_at_cluster_barrier() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// Stores to the place that `shared` has in block `rank` of this cluster.
QFUSE_DEVICE void store_in_peer(float* shared, int rank, float value) {
  u32 remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(remote)
      : "r"(shared_address(shared)), "r"(rank));
  asm volatile("st.shared::cluster.f32 [%0], %1;" ::"r"(remote), "f"(value) : "memory");
}

}  // namespace qfuse::device
