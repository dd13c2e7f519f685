// Which expert owns a row, from offsets in device memory.
#pragma once

#include "core/warp.cuh"
#include "layout/offsets.cuh"

namespace qfuse::device {

// Each matrix of a stack [Count, Rows, K] is a group.
template <int Count, int Rows>
struct EqualGroups {
  static constexpr int kCount = Count;

  QFUSE_DEVICE Group at(int index) const { return Group::in_stack(index, Rows); }
  QFUSE_DEVICE Group find(i32 row) const { return at(static_cast<int>(u32(row) / Rows)); }
  QFUSE_DEVICE bool covers(i32 /*row*/) const { return true; }
};

// The plain swizzled layout is the grouped one with a single group.
struct OneGroup {
  static constexpr int kCount = 1;
  i32 rows;

  QFUSE_DEVICE Group at(int /*index*/) const { return {0, 0, rows, 0}; }
  QFUSE_DEVICE Group find(i32 /*row*/) const { return at(0); }
  QFUSE_DEVICE bool covers(i32 /*row*/) const { return true; }
};

// A checked copy of the offsets in shared memory. A kernel has at most one. Without output offsets,
// each group is padded to a multiple of `Padding` rows.
template <int Count, int Threads, bool ListsFirst, bool ListsLast, int Padding>
class ExpertGroups {
 public:
  static constexpr int kCount = Count;

  static QFUSE_DEVICE Offsets listed(const i32* input_offsets, const i32* output_offsets,
                                     i32 rows) {
    return {input_offsets, output_offsets, Count, ListsFirst, ListsLast, rows};
  }

  // The whole thread block calls this together, and must go no further if it gives false.
  static QFUSE_DEVICE bool load(const i32* input_offsets, const i32* output_offsets, i32 rows,
                                FaultReport& faults) {
    const Offsets offsets = listed(input_offsets, output_offsets, rows);
    Array<Group, kPerThread> mine;
    QFUSE_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      const int index = thread_index() * kPerThread + i;
      mine[i] = index < Count ? offsets.group(index) : Group{index, 0, 0, 0};
    }
    if (output_offsets == nullptr) place_back_to_back(mine);

    bool inputs_valid = true;
    bool outputs_valid = true;
    QFUSE_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      const Group group = mine[i];
      if (group.index >= Count) break;
      const Fault fault = offsets.check(group);
      inputs_valid &= fault != Fault::InputOffsets;
      outputs_valid &= fault != Fault::OutputOffsets;
      table().first_rows[group.index] = group.first_row;
      table().first_padded_rows[group.index] = group.first_padded_row;
      if (group.index == Count - 1) table().first_rows[Count] = group.end_row;
    }
    if (sync_block_all(inputs_valid && outputs_valid)) return true;
    faults.note_if(true, sync_block_all(inputs_valid) ? Fault::OutputOffsets : Fault::InputOffsets);
    return false;
  }

  QFUSE_DEVICE Group at(int index) const {
    return {index, table().first_rows[index], table().first_rows[index + 1],
            table().first_padded_rows[index]};
  }

  QFUSE_DEVICE Group find(i32 row) const { return at(last_start(table().first_rows, row)); }
  QFUSE_DEVICE Group find_padded(i32 row) const {
    return at(last_start(table().first_padded_rows, row));
  }

  // A listed last boundary may leave rows over.
  QFUSE_DEVICE bool covers(i32 row) const { return !ListsLast || row < table().first_rows[Count]; }

 private:
  static constexpr int kPerThread = ceil_div(Count, Threads);
  static constexpr int kBusyWarps = ceil_div(Count, kPerThread* kWarpSize);

  struct Table {
    i32 first_rows[Count + 1];
    i32 first_padded_rows[Count];
    alignas(16) u32 warp_totals[kBusyWarps];  // or a wide load of them would take in the above
  };

  static QFUSE_DEVICE Table& table() {
    __shared__ Table shared;
    return shared;
  }

  // Bisects for the last group that starts at or before `row`, which skips empty groups.
  static QFUSE_DEVICE int last_start(const i32* starts, i32 row) {
    int index = 0;
    QFUSE_UNROLL
    for (int left = Count; left > 1; left -= left / 2) {
      if (starts[index + left / 2] <= row) index += left / 2;
    }
    return index;
  }

  // A prefix sum of the padded sizes over the thread block.
  static QFUSE_DEVICE void place_back_to_back(Array<Group, kPerThread>& mine) {
    const bool busy = warp_index() < kBusyWarps;
    u32 next = 0;
    if (busy) {
      u32 total = 0;
      QFUSE_UNROLL
      for (int i = 0; i < kPerThread; ++i) total += round_up(mine[i].rows(), Padding);
      const u32 inclusive = inclusive_lane_sum(total);
      if (lane_index() == kWarpSize - 1) table().warp_totals[warp_index()] = inclusive;
      next = inclusive - total;
    }
    sync_block();
    if (!busy) return;
    QFUSE_UNROLL
    for (int warp = 0; warp + 1 < kBusyWarps; ++warp) {
      if (warp < warp_index()) next += table().warp_totals[warp];
    }
    QFUSE_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      mine[i].first_padded_row = static_cast<i32>(next);
      next += round_up(mine[i].rows(), Padding);
    }
  }
};

}  // namespace qfuse::device
