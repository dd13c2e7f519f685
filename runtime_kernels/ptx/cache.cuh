// Hints about what L2 should hold. The tests' emulator has a twin of this file.
#pragma once

#include "core/base.cuh"

namespace qfuse::device {

// Its line outlasts those that stream past, until it is discarded.
QFUSE_DEVICE void store_and_keep_in_l2(u32* address, u32 value) {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("st.global.L2::cache_hint.b32 [%0], %1, %2;" ::"l"(address), "r"(value),
               "l"(policy));
}

// Drops an aligned line without writing it back. Its contents are then undefined.
QFUSE_DEVICE void discard_from_l2(void* line) {
  asm volatile("discard.global.L2 [%0], 128;" ::"l"(line) : "memory");
}

}  // namespace qfuse::device
