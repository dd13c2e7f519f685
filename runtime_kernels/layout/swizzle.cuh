// The 128x4 swizzle in which block-scaled GEMMs read their scales, and the rules for groups.
// Scales form a row-major grid of atoms, each 128 rows by 4 columns. Every group starts a new row
// of atoms.
#pragma once

#include "core/fault.cuh"

namespace qfuse::device {

inline constexpr int kAtomRows = 128;
inline constexpr int kAtomColumns = 4;
inline constexpr int kAtomBytes = kAtomRows * kAtomColumns;

QFUSE_CONSTEXPR i64 swizzled_offset(u32 row, u32 column, u32 columns) {
  const i64 atom = i64{row / kAtomRows} * ceil_div(columns, kAtomColumns) + column / kAtomColumns;
  return atom * kAtomBytes + (row % 32 * 16 + row / 32 % 4 * 4 + column % kAtomColumns);
}

// The row of an atom that owns its `word`-th four bytes.
QFUSE_CONSTEXPR int row_of_atom_word(int word) { return word / 4 + word % 4 * 32; }

// The rows of one expert.
struct Group {
  int index;
  i32 first_row;
  i32 end_row;
  i32 first_padded_row;

  QFUSE_CONSTEXPR u32 rows() const { return u32(end_row) - u32(first_row); }
  QFUSE_CONSTEXPR u32 padded_rows() const { return round_up(rows(), kAtomRows); }
  QFUSE_CONSTEXPR u32 padded_row(i32 row) const {
    return u32(first_padded_row + (row - first_row));
  }
};

// Enough for any split of the rows, so that the host never needs to read the offsets.
QFUSE_CONSTEXPR i64 padded_row_capacity(i64 rows, i64 groups) {
  return rows + (kAtomRows - 1) * groups;
}

// `padded_limit` is where the next group's scales start, or the buffer ends. If every group passes,
// all of them are in order and in bounds.
QFUSE_CONSTEXPR Fault check_group(Group group, i64 padded_limit) {
  if (group.end_row < group.first_row || (group.index == 0 && group.first_row != 0)) {
    return Fault::InputOffsets;
  }
  const bool fits = group.first_padded_row >= 0 && group.first_padded_row % kAtomRows == 0 &&
                    i64{group.first_padded_row} + group.padded_rows() <= padded_limit;
  return fits ? Fault::None : Fault::OutputOffsets;
}

}  // namespace qfuse::device
