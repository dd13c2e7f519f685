// The 128x4 swizzle in which block-scaled GEMMs read their scales.
// Scales form a row-major grid of atoms, each 128 rows by 4 columns.
#pragma once

#include "core/base.cuh"

namespace qfuse::device {

inline constexpr int kAtomRows = 128;
inline constexpr int kAtomColumns = 4;
inline constexpr int kAtomBytes = kAtomRows * kAtomColumns;

QFUSE_CONSTEXPR i64 swizzled_offset(u32 row, u32 column, u32 columns) {
  const i64 atom = i64{row / kAtomRows} * ceil_div(columns, kAtomColumns) + column / kAtomColumns;
  return atom * kAtomBytes + (row % 32 * 16 + row / 32 % 4 * 4 + column % kAtomColumns);
}

}  // namespace qfuse::device
