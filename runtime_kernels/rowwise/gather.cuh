// Picks rows by indices in device memory.
#pragma once

#include "core/fault.cuh"

namespace qfuse::device {

// A bad index reads row 0, which the host has made sure of.
QFUSE_DEVICE u64 gathered_row(const i32* indices, u64 position, i64 rows, FaultReport& faults) {
  const i32 row = indices[position];
  const bool outside = row < 0 || row >= rows;
  faults.note_if(outside, Fault::RowIndex);
  return outside ? 0 : u32(row);
}

}  // namespace qfuse::device
