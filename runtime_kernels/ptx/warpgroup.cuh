// Hopper's asynchronous products, which four warps make together. They need sm_90a. The tests'
// emulator has a twin of this file.
#pragma once

#include "ptx/pipeline.cuh"

namespace qfuse::device {

// Starts sums += a * b. The instruction names every sum, so generated code spells it out.
#define QFUSE_WGMMA(Float, sums, a, b, text, ...) \
  asm volatile(text:__VA_ARGS__ : "r"((a)[0]), "r"((a)[1]), "r"((a)[2]), "r"((a)[3]), "l"(b))

// With shifts, the compiler would carry from the low word into the high one.
QFUSE_DEVICE u64 join_words(u32 low, u32 high) {
  u64 joined;
  asm("mov.b64 %0, {%1, %2};" : "=l"(joined) : "r"(low), "r"(high));
  return joined;
}

// Makes earlier writes to registers visible to the products that follow.
QFUSE_DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

QFUSE_DEVICE void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Until only the last `Pending` commits are still under way.
template <int Pending>
QFUSE_DEVICE void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// The compiler does not know that products outlast their instruction. This holds a value in place.
QFUSE_DEVICE void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
QFUSE_DEVICE void pin(u32& value) { asm volatile("" : "+r"(value)::"memory"); }

// A warpgroup may take the registers that another has given up.
template <int Count>
QFUSE_DEVICE void lower_registers_to() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
QFUSE_DEVICE void raise_registers_to() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

}  // namespace qfuse::device
