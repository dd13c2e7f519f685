// Where a block's scale lives. Blocks are numbered in row-major order.
#pragma once

#include "layout/groups.cuh"

namespace qfuse::device {

// Stores the scale at (row, column) of a linear matrix into its group's swizzled, padded place.
template <int Columns>
// NOLINTNEXTLINE(readability-identifier-naming): the name that nvFuser's users know
QFUSE_DEVICE void preprocessGroupedMatmulInputSf(u8* swizzled, u8 scale, Group group, i32 row,
                                                 int column) {
  u8* const place = swizzled + swizzled_offset(group.padded_row(row), column, Columns);
  *place = scale;
  constexpr int kPadding = round_up(Columns, kAtomColumns) - Columns;
  if (column == Columns - 1) {
    QFUSE_UNROLL
    for (int i = 1; i <= kPadding; ++i) place[i] = 0;
  }
}

struct LinearScales {
  struct Place {
    static constexpr bool exists = true;
    i64 block;
    QFUSE_DEVICE int group_index() const { return 0; }
    QFUSE_DEVICE i64 offset() const { return block; }
    template <class Scale>
    QFUSE_DEVICE void store(Scale* scales, Scale scale) const {
      scales[block] = scale;
    }
  };

  QFUSE_DEVICE Place locate(i64 block) const { return {block}; }

  template <int Threads>
  QFUSE_DEVICE void zero_padding_rows(void* /*scales*/, u32 /*part*/, u32 /*parts*/) const {}
};

// Linear scales of several matrices, each of which is a group.
template <i64 MatrixBlocks>
struct StackedScales : LinearScales {
  struct Place : LinearScales::Place {
    QFUSE_DEVICE int group_index() const { return static_cast<int>(block / MatrixBlocks); }
  };

  QFUSE_DEVICE Place locate(i64 block) const { return {{block}}; }
};

template <int Columns, class Groups>
struct SwizzledScales {
  Groups groups;

  struct Place {
    Group group;
    i32 row;
    int column;
    bool exists;  // a row outside every group has no scales
    QFUSE_DEVICE int group_index() const { return group.index; }
    QFUSE_DEVICE i64 offset() const {
      return swizzled_offset(group.padded_row(row), column, Columns);
    }
    QFUSE_DEVICE void store(u8* swizzled, u8 scale) const {
      preprocessGroupedMatmulInputSf<Columns>(swizzled, scale, group, row, column);
    }
  };

  QFUSE_DEVICE Place locate(i64 block) const {
    const auto row = static_cast<u32>(static_cast<u64>(block) / Columns);
    const auto column = static_cast<int>(static_cast<u32>(block) - row * Columns);
    return {groups.find(static_cast<i32>(row)), static_cast<i32>(row), column,
            groups.covers(static_cast<i32>(row))};
  }

  // A GEMM reads whole atoms, and a stale NaN would spoil it. Zeroes one part of the rows that
  // fill up each group's last atoms. Parts follow the data, so both meet in L2.
  template <int Threads>
  QFUSE_DEVICE void zero_padding_rows(u8* swizzled, u32 part, u32 parts) const {
    constexpr u32 kAtomsPerRow = ceil_div(Columns, kAtomColumns);
    constexpr u32 kAtoms = Groups::kCount * kAtomsPerRow;
    const u32 share = ceil_div(kAtoms, parts);
    const u32 end = lesser((part + 1) * share, kAtoms);
    for (u32 atom = part * share + warp_index(); atom < end; atom += Threads / kWarpSize) {
      const Group group = groups.at(static_cast<int>(atom / kAtomsPerRow));
      const auto live_rows = static_cast<int>(group.rows() % kAtomRows);
      if (live_rows == 0) continue;
      auto* const lines = reinterpret_cast<Words<4>*>(
          swizzled + swizzled_offset(group.padded_row(group.end_row - live_rows),
                                     atom % kAtomsPerRow * kAtomColumns, Columns));
      // Line r of an atom holds the rows r, r + 32, r + 64 and r + 96.
      Words<4>& line = lines[lane_index()];
      if (lane_index() >= live_rows) {
        line = {};
        continue;
      }
      QFUSE_UNROLL
      for (int word = 1; word < 4; ++word) {
        if (lane_index() + 32 * word >= live_rows) line[word] = 0;
      }
    }
  }
};

}  // namespace qfuse::device
