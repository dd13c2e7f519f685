// Picks rows or columns by indices in device memory.
#pragma once

#include "core/fault.cuh"

namespace qfuse::device {

// A bad index reads the first, which the host has made sure of.
QFUSE_DEVICE u64 gathered(const i32* indices, u64 position, i64 count, FaultReport& faults) {
  const i32 index = indices[position];
  const bool outside = index < 0 || index >= count;
  faults.note_if(outside, Fault::GatherIndex);
  return outside ? 0 : u32(index);
}

}  // namespace qfuse::device
