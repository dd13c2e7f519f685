// Blackwell's tensor cores and their memory, for sm_100a and sm_103a. An address there is
// lane << 16 | column. The tests' emulator has a twin of this file.
#pragma once

#include "ptx/pipeline.cuh"

namespace qfuse::device {

// True in one lane. Unlike a test of its index, this lets ptxas keep the operands uniform.
QFUSE_DEVICE bool is_elected_lane() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.b32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

// A whole warp allocates, and later frees. The address is written to shared memory.
template <int Columns>
QFUSE_DEVICE void allocate_tensor_memory(u32& address) {
  asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;"
               :
               : "r"(shared_address(&address)), "n"(Columns)
               : "memory");
  asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" ::: "memory");
}

template <int Columns>
QFUSE_DEVICE void free_tensor_memory(u32 address) {
  asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" ::"r"(address), "n"(Columns)
               : "memory");
}

// These go on either side of a barrier that orders the work of two threads.
QFUSE_DEVICE void fence_before_sync() {
  asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
}

QFUSE_DEVICE void fence_after_sync() {
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}

// From shared memory into four columns, once for each quarter of the lanes.
QFUSE_DEVICE void copy_atom(u32 address, u64 atom) {
  asm volatile("tcgen05.cp.cta_group::1.32x128b.warpx4 [%0], %1;" ::"r"(address), "l"(atom)
               : "memory");
}

struct Multiplication {
  u32 sums;
  u64 a;
  u64 b;
  u32 instruction;
  u32 a_scales;
  u32 b_scales;
  bool adds;  // otherwise it overwrites the sums
};

#define QFUSE_TCGEN05_MMA(kind, scales)                                                     \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %6, 0; tcgen05.mma.cta_group::1.kind::" kind \
               " [%0], %1, %2, %3, " scales "p; }"                                          \
               :                                                                            \
               : "r"(m.sums), "l"(m.a), "l"(m.b), "r"(m.instruction), "r"(m.a_scales),      \
                 "r"(m.b_scales), "r"(u32{m.adds})                                          \
               : "memory")

template <int Bits, int ScaleBlock>
QFUSE_DEVICE void start_multiplication(const Multiplication& m) {
  if constexpr (Bits == 16) {
    QFUSE_TCGEN05_MMA("f16", "");
  } else if constexpr (Bits == 8) {
    QFUSE_TCGEN05_MMA("mxf8f6f4.block_scale.block32", "[%4], [%5], ");
  } else if constexpr (ScaleBlock == 32) {
    QFUSE_TCGEN05_MMA("mxf4.block_scale.block32", "[%4], [%5], ");
  } else {
    QFUSE_TCGEN05_MMA("mxf4nvf4.block_scale.block16", "[%4], [%5], ");
  }
}

// Arrives once all copies and multiplications that this thread has started are done.
QFUSE_DEVICE void arrive_after_multiplying(Barrier& barrier) {
  asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];"
               :
               : "r"(shared_address(&barrier))
               : "memory");
}

// A whole warp names the first lane of its quarter, and each thread gets columns of its own lane.
// The wait is in the same statement, or the compiler could use the registers before it.
QFUSE_DEVICE Array<float, 16> load_sums(u32 address) {
  Array<float, 16> s;
  asm volatile(
      "tcgen05.ld.sync.aligned.32x32b.x16.b32"
      " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, [%16];"
      " tcgen05.wait::ld.sync.aligned;"
      : "=f"(s[0]), "=f"(s[1]), "=f"(s[2]), "=f"(s[3]), "=f"(s[4]), "=f"(s[5]), "=f"(s[6]),
        "=f"(s[7]), "=f"(s[8]), "=f"(s[9]), "=f"(s[10]), "=f"(s[11]), "=f"(s[12]), "=f"(s[13]),
        "=f"(s[14]), "=f"(s[15])
      : "r"(address)
      : "memory");
  return s;
}

}  // namespace qfuse::device
