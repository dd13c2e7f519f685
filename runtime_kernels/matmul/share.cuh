// The part of a matmul that one thread block of the kernel for few tokens takes.
#pragma once

#include "matmul/mma_tile.cuh"
#include "ptx/threads.cuh"

namespace qfuse::device {

template <class Config>
struct Share {
  static constexpr int kTokens = Config::tile().m;
  static constexpr int kStageK = Config::tile().k;
  static constexpr int kSplitK = Config::tile().split_k;
  static constexpr int kSteps = Config::tile().steps(Config::kK);
  static constexpr int kBlocksN = Config::tile().blocks_n;
  static constexpr int kMostRows = ceil_div(Config::kN, kBlocksN);

  i64 first_token;
  int tokens;
  int first_row;
  int rows;

  // Blocks that share weights are neighbours, so that all but one find them in L2.
  static QFUSE_DEVICE Share of_block(i64 all_tokens) {
    const u32 token_blocks = Config::kOneTokenBlock ? 1 : ceil_div(all_tokens, kTokens);
    const u32 cluster = block_index() / kSplitK;
    const u32 row_block = cluster / token_blocks;
    const i64 first_token = i64{cluster % token_blocks} * kTokens;
    const auto row_of = [](u64 block) { return static_cast<int>(block * Config::kN / kBlocksN); };
    return {first_token, static_cast<int>(lesser<i64>(all_tokens - first_token, kTokens)),
            row_of(row_block), row_of(row_block + 1) - row_of(row_block)};
  }

  static QFUSE_DEVICE int rank() { return static_cast<int>(block_index() % kSplitK); }
  static QFUSE_DEVICE u32 k_of_step(int step) { return (rank() * kSteps + step) * kStageK; }

  // There is nothing to test if the stages divide K.
  static QFUSE_DEVICE bool has_depth(u32 k) {
    return Config::kK % (kStageK * kSplitK) == 0 || k < Config::kK;
  }
};

}  // namespace qfuse::device
