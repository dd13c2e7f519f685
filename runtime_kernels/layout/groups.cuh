// Which expert owns a row, from offsets in device memory.
#pragma once

#include "core/warp.cuh"
#include "layout/swizzle.cuh"

namespace qfuse::device {

// The plain swizzled layout is the grouped one with a single group.
struct OneGroup {
  static constexpr int kCount = 1;
  i32 rows;

  QFUSE_DEVICE bool valid() const { return true; }
  QFUSE_DEVICE Group at(int /*index*/) const { return {0, 0, rows, 0}; }
  QFUSE_DEVICE Group find(i32 /*row*/) const { return at(0); }
};

// A checked copy of the offsets in shared memory. The whole thread block constructs it together.
template <int Count, int Threads>
class ExpertGroups {
 public:
  static constexpr int kCount = Count;

  // Without `output_offsets`, each group's scales follow those of the group before.
  QFUSE_DEVICE ExpertGroups(const i32* input_offsets, const i32* output_offsets, i32 rows,
                            Fault* status) {
    __shared__ Table table;
    table_ = &table;

    Array<Group, kPerThread> mine;
    QFUSE_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      const int index = thread_index() * kPerThread + i;
      mine[i] = {index, index < Count ? input_offsets[index] : rows,
                 index + 1 < Count ? input_offsets[index + 1] : rows,
                 output_offsets != nullptr && index < Count ? output_offsets[index] : 0};
    }
    if (output_offsets == nullptr) place_back_to_back(mine);

    bool inputs_valid = true;
    bool outputs_valid = true;
    QFUSE_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      const Group group = mine[i];
      if (group.index >= Count) break;
      const bool has_next = output_offsets != nullptr && group.index + 1 < Count;
      const Fault fault = check_group(
          group, has_next ? output_offsets[group.index + 1] : padded_row_capacity(rows, Count));
      inputs_valid &= fault != Fault::InputOffsets;
      outputs_valid &= fault != Fault::OutputOffsets;
      table.first_rows[group.index] = group.first_row;
      table.first_padded_rows[group.index] = group.first_padded_row;
    }
    if (thread_index() == 0) table.first_rows[Count] = rows;

    valid_ = sync_block_all(inputs_valid && outputs_valid);
    if (!valid_)
      *status = sync_block_all(inputs_valid) ? Fault::OutputOffsets : Fault::InputOffsets;
  }

  QFUSE_DEVICE bool valid() const { return valid_; }

  QFUSE_DEVICE Group at(int index) const {
    return {index, table_->first_rows[index], table_->first_rows[index + 1],
            table_->first_padded_rows[index]};
  }

  // Bisects for the last group that starts at or before `row`, which skips empty groups.
  QFUSE_DEVICE Group find(i32 row) const {
    int index = 0;
    QFUSE_UNROLL
    for (int left = Count; left > 1; left -= left / 2) {
      if (table_->first_rows[index + left / 2] <= row) index += left / 2;
    }
    return at(index);
  }

 private:
  static constexpr int kPerThread = ceil_div(Count, Threads);
  static constexpr int kBusyWarps = ceil_div(Count, kPerThread* kWarpSize);

  struct Table {
    i32 first_rows[Count + 1];
    i32 first_padded_rows[Count];
    alignas(16) u32 warp_totals[kBusyWarps];  // or a wide load of them would take in the above
  };

  // A prefix sum of the padded sizes over the thread block.
  QFUSE_DEVICE void place_back_to_back(Array<Group, kPerThread>& mine) const {
    const bool busy = warp_index() < kBusyWarps;
    u32 next = 0;
    if (busy) {
      u32 total = 0;
      QFUSE_UNROLL
      for (int i = 0; i < kPerThread; ++i) total += mine[i].padded_rows();
      const u32 inclusive = inclusive_lane_sum(total);
      if (lane_index() == kWarpSize - 1) table_->warp_totals[warp_index()] = inclusive;
      next = inclusive - total;
    }
    sync_block();
    if (!busy) return;
    QFUSE_UNROLL
    for (int warp = 0; warp + 1 < kBusyWarps; ++warp) {
      if (warp < warp_index()) next += table_->warp_totals[warp];
    }
    QFUSE_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      mine[i].first_padded_row = static_cast<i32>(next);
      next += mine[i].padded_rows();
    }
  }

  Table* table_;
  bool valid_;
};

}  // namespace qfuse::device
