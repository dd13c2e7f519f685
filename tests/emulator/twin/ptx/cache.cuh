// The emulator's twin of runtime_kernels/ptx/cache.cuh.
#pragma once

#include "core/base.cuh"
#include "machine.hpp"

namespace qfuse::device {

inline void store_and_keep_in_l2(u32* address, u32 value) { *address = value; }

// Spoils the line, so that a later read shows.
inline void discard_from_l2(void* line) {
  if (reinterpret_cast<u64>(line) % kLineBytes != 0) emulator::report_fault("a misaligned discard");
  for (int i = 0; i < kLineBytes; ++i) static_cast<u8*>(line)[i] = 0xFF;
}

}  // namespace qfuse::device
