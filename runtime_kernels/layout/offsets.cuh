// The groups that a list of offsets describes, and the rules for them.
#pragma once

#include "core/fault.cuh"
#include "layout/swizzle.cuh"

namespace qfuse::device {

// The rows of one expert. Every group starts a new row of atoms.
struct Group {
  int index;
  i32 first_row;
  i32 end_row;
  i32 first_padded_row;

  static QFUSE_CONSTEXPR Group in_stack(int index, i32 rows) {
    return {index, index * rows, (index + 1) * rows, index * round_up(rows, kAtomRows)};
  }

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

// Scales are moved in units of one atom's rows by so many atoms, which are a sector of each row.
inline constexpr int kRelayoutAtoms = 8;

QFUSE_CONSTEXPR i64 relayout_units(i64 rows, i64 groups, i64 columns) {
  return padded_row_capacity(rows, groups) / kAtomRows *
         ceil_div(columns, kRelayoutAtoms * kAtomColumns);
}

// E groups have E + 1 boundaries. Conventions differ in whether they list the first and the last.
struct Offsets {
  const i32* rows;
  const i32* padded_rows;  // null if each group's scales follow those of the group before
  int groups;
  bool lists_first;
  bool lists_last;
  i32 total_rows;

  // Without padded_rows, first_padded_row is left to the caller.
  QFUSE_CONSTEXPR Group group(int index) const {
    return {index, boundary(rows, index, total_rows), boundary(rows, index + 1, total_rows),
            padded_rows != nullptr ? boundary(padded_rows, index, 0) : 0};
  }

  // If every group passes, all of them are in order and in bounds.
  QFUSE_CONSTEXPR Fault check(Group group) const {
    if (group.end_row < group.first_row || group.end_row > total_rows ||
        (group.index == 0 && group.first_row != 0)) {
      return Fault::InputOffsets;
    }
    if (padded_rows == nullptr) return Fault::None;
    const auto capacity = static_cast<i32>(padded_row_capacity(total_rows, groups));
    const i32 limit = lesser(boundary(padded_rows, group.index + 1, capacity), capacity);
    const bool fits = group.first_padded_row >= 0 && group.first_padded_row % kAtomRows == 0 &&
                      i64{group.first_padded_row} + group.padded_rows() <= limit;
    return fits ? Fault::None : Fault::OutputOffsets;
  }

  QFUSE_CONSTEXPR i32 boundary(const i32* listed, int index, i32 last) const {
    if (index == groups && !lists_last) return last;
    if (index == 0 && !lists_first) return 0;
    return listed[lists_first ? index : index - 1];
  }
};

}  // namespace qfuse::device
