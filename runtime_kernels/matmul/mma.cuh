// x W^T for few tokens, on tensor cores through mma.sync, with weights read as they are stored.
//
// The weights are the A operand, so that tokens lie along the instruction's short side. They
// stream through shared memory; activations go straight to registers. A block's scale multiplies
// the fp32 sum of its products, which adds no rounding and cannot overflow 16 bits.
#pragma once

#include "matmul/pair_table.cuh"
#include "matmul/weight_stage.cuh"

namespace qfuse::device {

// Config: Activation, Format, kN, kK and tile().
template <class Config>
class MmaMatmul {
 public:
  using Activation = typename Config::Activation;

  // Calls epilogue(token, row, product) once for each output.
  template <class Epilogue>
  static QFUSE_DEVICE void run(const Activation* x, const u8* packed, const float* scales,
                               i64 tokens, Epilogue epilogue) {
    // Blocks that share weights are neighbours, so that all but one find them in L2.
    const auto token_blocks = static_cast<u32>(ceil_div(tokens, kTokens));
    const u32 cluster = block_index() / kSplitK;
    const u32 row_block = cluster / token_blocks;
    const i64 first_token = i64{cluster % token_blocks} * kTokens;
    const int first_row = first_row_of(row_block);

    MmaMatmul block({packed, scales, first_row, first_row_of(row_block + 1) - first_row},
                    x + first_token * Config::kK,
                    static_cast<int>(lesser<i64>(tokens - first_token, kTokens)));
    let_next_kernel_start();
    block.loader_.prefetch(lesser(kPrefetchK, kSteps * kStageK));
    table().template fill<kThreads>();
    wait_for_earlier_kernels();
    block.accumulate();
    block.reduce([&](int token, int row, float sum) {
      epilogue(first_token + token, first_row + row, mul_rn(sum, 1.0F / Code::kExactMultiple));
    });
  }

 private:
  using Code = typename Config::Format::Code;
  using Table = PairTable<Code, Activation>;
  using Stage = WeightStage<Config>;
  using Loader = WeightLoader<Config>;

  static constexpr int kThreads = Config::tile().threads();
  static constexpr int kTokens = Config::tile().m;
  static constexpr int kRows = Config::tile().n;
  static constexpr int kStageK = Config::tile().k;
  static constexpr int kStages = Config::tile().stages;
  static constexpr int kSplitK = Config::tile().split_k;
  static constexpr int kWarpsK = Config::tile().warps_k;
  static constexpr int kWarpK = Config::tile().warp_k();
  static constexpr int kScaleK = Config::tile().scale_k;
  static constexpr int kRowTiles = Config::tile().row_tiles();
  static constexpr int kTokenTiles = Config::tile().token_tiles();
  static constexpr int kSteps = Config::tile().steps(Config::kK);
  static constexpr int kSumStride = Config::tile().sum_stride();
  static constexpr int kBlocksN = Config::tile().blocks_n;
  static constexpr int kPrefetchK = Config::tile().prefetch_k;
  static_assert(sizeof(Table) == kPairTableBytes && sizeof(Stage) == Config::tile().stage_bytes());

  // A dot product ignores the order of k. Lane 4g + t holds weights 8t to 8t + 7 of each piece, so
  // it takes the same eight activations of token g: one 16-byte load.
  using Activations = Array<Array<Words<4>, kTokenTiles>, kWarpK / kPieceK>;
  using Sums = Array<Array<float, 4>, kTokenTiles>;

  QFUSE_DEVICE MmaMatmul(WeightRows rows, const Activation* x, int tokens)
      : loader_(rows, first_k()),
        x_k_(first_k() + warp_k_index() * kWarpK + lane_index() % 4 * 8),
        x_(x + i64{lane_index() / 4} * Config::kK + x_k_),
        rows_(rows.count),
        tokens_(tokens) {}

  static QFUSE_DEVICE int first_row_of(u32 row_block) {
    return static_cast<int>(u64{row_block} * Config::kN / kBlocksN);
  }

  static QFUSE_DEVICE Table& table() { return *reinterpret_cast<Table*>(dynamic_shared_memory()); }
  static QFUSE_DEVICE Stage* stages() { return reinterpret_cast<Stage*>(&table() + 1); }
  static QFUSE_DEVICE int rank() { return static_cast<int>(block_index() % kSplitK); }
  static QFUSE_DEVICE int first_k() { return rank() * kSteps * kStageK; }
  static QFUSE_DEVICE int warp_k_index() { return warp_index() % kWarpsK; }
  static QFUSE_DEVICE int warp_first_row() { return warp_index() / kWarpsK * kRowTiles * kMmaRows; }

  QFUSE_DEVICE void load_next_activations(Activations& loaded) {
    QFUSE_UNROLL
    for (int tile = 0; tile < kTokenTiles; ++tile) {
      QFUSE_UNROLL
      for (int piece = 0; piece < kWarpK / kPieceK; ++piece) {
        const bool inside = Loader::inside(x_k_ + piece * kPieceK);
        if (!inside) loaded[piece][tile] = {};
        load_16_if(inside && tile * kMmaTokens + lane_index() / 4 < tokens_, loaded[piece][tile],
                   x_ + i64{tile} * kMmaTokens * Config::kK + piece * kPieceK);
      }
    }
    x_ += kStageK;
    x_k_ += kStageK;
  }

  QFUSE_DEVICE void request_weights(int step, int slot) {
    if (step < kSteps) loader_.request_next(stages()[slot]);
    commit_copies();
  }

  QFUSE_DEVICE void accumulate() {
    Activations next{};
    load_next_activations(next);
    // Data returns in request order; unrolled, this would be moved ahead of the activations.
    QFUSE_NO_UNROLL
    for (int step = 0; step < kStages - 1; ++step) request_weights(step, step);

    int slot = 0;
    int free_slot = kStages - 1;
    QFUSE_NO_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      wait_for_copies<kStages - 2>();
      sync_block();
      const Activations current = next;
      if (step + 1 < kSteps) load_next_activations(next);
      request_weights(step + kStages - 1, free_slot);
      multiply_stage(stages()[slot], current);
      free_slot = slot;
      slot = slot + 1 == kStages ? 0 : slot + 1;
    }
  }

  QFUSE_DEVICE void multiply_stage(const Stage& stage, const Activations& x) {
    constexpr int kPiecesPerScale = kScaleK / kPieceK;
    const int warp_first_piece = warp_k_index() * (kWarpK / kPieceK);
    QFUSE_UNROLL
    for (int pair = 0; pair < kWarpK / kPieceK; pair += 2) {
      QFUSE_UNROLL
      for (int tile = 0; tile < kRowTiles; ++tile) {
        const int first_row = warp_first_row() + tile * kMmaRows;
        const Array<u32, 4> words = stage.load_words(first_row, warp_first_piece + pair);
        QFUSE_UNROLL
        for (int first = 0; first < 2; first += kPiecesPerScale) {
          Sums unscaled{};
          QFUSE_UNROLL
          for (int i = first; i < first + kPiecesPerScale; ++i) {
            multiply_piece(unscaled, words[2 * i], words[2 * i + 1], x[pair + i]);
          }
          const int span = warp_first_piece / kPiecesPerScale + (pair + first) / kPiecesPerScale;
          add_scaled(sums_[tile], unscaled, stage.load_scales(first_row, span));
        }
      }
    }
  }

  static QFUSE_DEVICE void multiply_piece(Sums& sums, u32 upper_row, u32 lower_row,
                                          const Array<Words<4>, kTokenTiles>& x) {
    QFUSE_UNROLL
    for (int byte = 0; byte < 4; byte += 2) {
      const Array<u32, 4> a{{table().decode(upper_row, byte), table().decode(lower_row, byte),
                             table().decode(upper_row, byte + 1),
                             table().decode(lower_row, byte + 1)}};
      QFUSE_UNROLL
      for (int tile = 0; tile < kTokenTiles; ++tile) {
        if constexpr (Activation::kIsBf16) {
          mma_bf16(sums[tile], a, x[tile][byte], x[tile][byte + 1]);
        } else {
          mma_f16(sums[tile], a, x[tile][byte], x[tile][byte + 1]);
        }
      }
    }
  }

  static QFUSE_DEVICE void add_scaled(Sums& sums, const Sums& unscaled, Words<2> scales) {
    QFUSE_UNROLL
    for (int tile = 0; tile < kTokenTiles; ++tile) {
      QFUSE_UNROLL
      for (int i = 0; i < 4; ++i) {
        sums[tile][i] = fma_rn(unscaled[tile][i], from_bits(scales[i / 2]), sums[tile][i]);
      }
    }
  }

  // Adds up the warps, then the cluster, each in a fixed order, so every run gives the same bits.
  template <class Finish>
  QFUSE_DEVICE void reduce(Finish finish) const {
    using WarpSums = float[kTokens][kSumStride];
    auto* const warp_sums = reinterpret_cast<WarpSums*>(stages());
    sync_block();
    if constexpr (kSplitK > 1) arrive_at_cluster_barrier_relaxed();  // the table is free for peers
    QFUSE_UNROLL
    for (int tile = 0; tile < kRowTiles; ++tile) {
      QFUSE_UNROLL
      for (int i = 0; i < 4 * kTokenTiles; ++i) {
        const int token = i / 4 * kMmaTokens + lane_index() % 4 * 2 + i % 2;
        const int row = warp_first_row() + tile * kMmaRows + lane_index() / 4 + (i & 2) * 4;
        warp_sums[warp_k_index()][token][row] = sums_[tile][i / 4][i % 4];
      }
    }
    sync_block();

    const auto sum_of_warps = [&](int token, int row) {
      float sum = warp_sums[0][token][row];
      QFUSE_UNROLL
      for (int warp = 1; warp < kWarpsK; ++warp) sum = add_rn(sum, warp_sums[warp][token][row]);
      return sum;
    };
    if constexpr (kSplitK == 1) {
      for_each_output<kTokens * kRows>(
          0, [&](int /*i*/, int token, int row) { finish(token, row, sum_of_warps(token, row)); });
    } else {
      // Each block finishes one share of the outputs, from an inbox for each of its peers.
      constexpr int kShare = kTokens * kRows / kSplitK;
      auto* const inboxes = reinterpret_cast<float(*)[kShare]>(&table());
      wait_at_cluster_barrier();
      for_each_output<kTokens * kRows>(0, [&](int i, int token, int row) {
        store_in_peer(&inboxes[rank()][i % kShare], i / kShare, sum_of_warps(token, row));
      });
      arrive_at_cluster_barrier();
      wait_at_cluster_barrier();
      for_each_output<kShare>(rank() * kShare, [&](int i, int token, int row) {
        float sum = inboxes[0][i];
        QFUSE_UNROLL
        for (int peer = 1; peer < kSplitK; ++peer) sum = add_rn(sum, inboxes[peer][i]);
        finish(token, row, sum);
      });
    }
  }

  template <int Count, class Visit>
  QFUSE_DEVICE void for_each_output(int first, Visit visit) const {
    const int end = lesser(Count, tokens_ * kRows - first);
    for (int i = thread_index(); i < end; i += kThreads) {
      const int token = u32(first + i) / kRows;
      const int row = u32(first + i) % kRows;
      if (row < rows_) visit(i, token, row);
    }
  }

  Loader loader_;
  int x_k_;
  const Activation* x_;
  int rows_;
  int tokens_;
  Array<Sums, kRowTiles> sums_{};
};

}  // namespace qfuse::device
