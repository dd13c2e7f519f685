// Copies a linear matrix of one-byte scales into the grouped layout.
#pragma once

#include "layout/groups.cuh"
#include "ptx/threads.cuh"

namespace qfuse::device {

// The scales of one row in one atom.
template <int Columns>
QFUSE_DEVICE u32 word_of_scales(const u8* row, int column) {
  if (Columns % kAtomColumns == 0) return *reinterpret_cast<const u32*>(row + column);
  u32 word = 0;
  QFUSE_UNROLL
  for (int i = 0; i < kAtomColumns; ++i) {
    if (column + i < Columns) word |= u32{row[column + i]} << (8 * i);
  }
  return word;
}

// A thread writes whole lines of atoms, padding included. Line r holds the rows r, r + 32, r + 64
// and r + 96.
template <class Config, int Columns, class Groups, class Start>
QFUSE_DEVICE void run_relayout(i64 rows, const u8* linear, u8* swizzled, Start load_groups) {
  constexpr int kLines = kAtomRows / 4;
  constexpr int kUnitColumns = kRelayoutAtoms * kAtomColumns;
  constexpr int kUnitsAcross = ceil_div(Columns, kUnitColumns);
  if (!load_groups()) return;
  const i64 units = relayout_units(rows, Groups::kCount, Columns);
  for (i64 unit = block_index(); unit < units; unit += block_count()) {
    const auto top = static_cast<i32>(unit / kUnitsAcross * kAtomRows);
    const Group group = Groups{}.find_padded(top);
    const auto above = static_cast<u32>(top - group.first_padded_row);
    if (above >= group.rows()) continue;
    QFUSE_UNROLL
    for (int pass = 0; pass < ceil_div(kLines * kRelayoutAtoms, Config::kThreads); ++pass) {
      const int item = pass * Config::kThreads + thread_index();
      const int line = item / kRelayoutAtoms;
      const auto column = static_cast<int>(unit % kUnitsAcross * kUnitColumns) +
                          item % kRelayoutAtoms * kAtomColumns;
      if (line >= kLines || column >= Columns) continue;
      Words<4> words{};
      QFUSE_UNROLL
      for (int i = 0; i < 4; ++i) {
        const u32 row = above + line + i * kLines;
        if (row < group.rows())
          words[i] = word_of_scales<Columns>(linear + i64{group.first_row + row} * Columns, column);
      }
      *reinterpret_cast<Words<4>*>(swizzled + swizzled_offset(top + line, column, Columns)) = words;
    }
  }
}

}  // namespace qfuse::device
