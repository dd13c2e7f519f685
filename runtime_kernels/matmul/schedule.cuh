// Cuts a matmul's outputs into numbered patches, of some tokens by some weight rows.
#pragma once

#include "layout/groups.cuh"

namespace qfuse::device {

struct Patch {
  i64 first_token;
  int tokens;
  int row_block;
  int group;  // tokens that no expert takes have one past the last
};

// A patch has up to `Tokens` tokens. Neighbours share their weights, in bands of tokens that fit
// L2.
template <int Tokens, int RowBlocks>
struct DenseSchedule {
  static constexpr bool kIsKnownAhead = true;

  i64 tokens;

  QFUSE_DEVICE bool load() const { return true; }
  QFUSE_DEVICE u32 count() const { return token_blocks() * RowBlocks; }

  QFUSE_DEVICE Patch operator[](u32 index) const {
    constexpr u32 kBand = ceil_div(1024, Tokens);
    const u32 first = index / RowBlocks / kBand * kBand;
    const u32 height = lesser(token_blocks() - first, kBand);
    const u32 place = index - first * RowBlocks;
    const i64 first_token = i64{first + place % height} * Tokens;
    return {first_token, static_cast<int>(lesser<i64>(tokens - first_token, Tokens)),
            static_cast<int>(place / height), 0};
  }

 private:
  QFUSE_DEVICE u32 token_blocks() const { return ceil_div<u64>(tokens, Tokens); }
};

// `Groups` are ExpertGroups that are padded to `Tokens`. An expert without tokens has no patches.
template <int Tokens, int RowBlocks, class Groups>
struct GroupedSchedule {
  static constexpr bool kIsKnownAhead = false;

  const i32* offsets;
  i32 tokens;
  FaultReport& faults;

  // The whole thread block calls this together, and must go no further if it gives false.
  QFUSE_DEVICE bool load() const { return Groups::load(offsets, nullptr, tokens, faults); }

  QFUSE_DEVICE u32 count() const {
    const Group rest = left_over();
    return (u32(rest.first_padded_row) / Tokens + ceil_div(rest.rows(), Tokens)) * RowBlocks;
  }

  QFUSE_DEVICE Patch operator[](u32 index) const {
    const auto padded_row = static_cast<i32>(index / RowBlocks * Tokens);
    const Group rest = left_over();
    const Group group =
        padded_row < rest.first_padded_row ? Groups{}.find_padded(padded_row) : rest;
    const u32 height = ceil_div(group.rows(), Tokens);
    const u32 place = index - u32(group.first_padded_row) / Tokens * RowBlocks;
    const auto first_token = static_cast<i32>(group.first_row + place % height * Tokens);
    return {first_token, lesser(group.end_row - first_token, Tokens),
            static_cast<int>(place / height), group.index};
  }

 private:
  QFUSE_DEVICE Group left_over() const {
    const Group last = Groups{}.at(Groups::kCount - 1);
    return {Groups::kCount, last.end_row, tokens,
            static_cast<i32>(last.first_padded_row + round_up(last.rows(), Tokens))};
  }
};

}  // namespace qfuse::device
