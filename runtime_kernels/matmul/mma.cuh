// x W^T for few tokens, on tensor cores through mma.sync, with weights read as they are stored.
//
// The weights are the A operand, so that tokens lie along the instruction's short side. A block's
// scale multiplies the fp32 sum of its products, which adds no rounding and cannot overflow.
#pragma once

#include "matmul/pair_table.cuh"
#include "matmul/split_sums.cuh"
#include "matmul/stage.cuh"

namespace qfuse::device {

// Config: Activation, Format, kN, kK and tile().
template <class Config>
class MmaMatmul {
 public:
  using Activation = typename Config::Activation;

  // Calls epilogue(token, row, product) once for each output.
  template <class Epilogue>
  static QFUSE_DEVICE void run(const Activation* x, const u8* packed, const F32* scales, i64 tokens,
                               Epilogue epilogue) {
    if (kLeadSteps >= kSteps) let_next_kernel_start();
    // Blocks that share weights are neighbours, so that all but one find them in L2.
    const auto token_blocks = static_cast<u32>(ceil_div(tokens, kTokens));
    const u32 cluster = block_index() / kSplitK;
    const u32 row_block = cluster / token_blocks;
    const i64 first_token = i64{cluster % token_blocks} * kTokens;
    const int first_row = first_row_of(row_block);
    const MatmulOperands operands{packed,
                                  scales,
                                  first_row,
                                  first_row_of(row_block + 1) - first_row,
                                  reinterpret_cast<const Words<4>*>(x + first_token * Config::kK),
                                  static_cast<int>(lesser<i64>(tokens - first_token, kTokens))};

    const Loader loader(operands);
    if (kPrefetchK > 0) loader.prefetch(k_of_step(0), lesser(kPrefetchK, kSteps * kStageK));
    table().template fill<kThreads>();
    wait_for_earlier_kernels();
    const Array<Sums, kRowTiles> sums = accumulate(loader, operands.rows);

    SplitSums<Config> total(stages(), &table(), operands.tokens, operands.rows);
    QFUSE_UNROLL
    for (int tile = 0; tile < kRowTiles; ++tile) {
      QFUSE_UNROLL
      for (int i = 0; i < kTokenTiles; ++i) {
        total.put(warp_k_index(), i * kMmaTokens, first_row_of_tile(tile), sums[tile][i]);
      }
    }
    total.finish([&](int token, int row, float sum) {
      epilogue(first_token + token, first_row + row, mul_rn(sum, 1.0F / Code::kExactMultiple));
    });
  }

 private:
  using Code = typename Config::Format::Code;
  using Table = PairTable<Code, Activation>;
  using Loader = StageLoader<Config>;

  static constexpr int kThreads = Config::tile().threads();
  static constexpr int kTokens = Config::tile().m;
  static constexpr int kStageK = Config::tile().k;
  static constexpr int kStages = Config::tile().stages;
  static constexpr int kSplitK = Config::tile().split_k;
  static constexpr int kWarpsK = Config::tile().warps_k;
  static constexpr int kScaleK = Config::tile().scale_k;
  static constexpr int kSpansPerWarp = Config::tile().warp_k() / kScaleK;
  static constexpr int kPiecesPerSpan = kScaleK / kPieceK;
  static constexpr int kRowTiles = Config::tile().row_tiles();
  static constexpr int kTokenTiles = Config::tile().token_tiles();
  static constexpr int kSteps = Config::tile().steps(Config::kK);
  static constexpr int kBlocksN = Config::tile().blocks_n;
  static constexpr int kPrefetchK = Config::tile().prefetch_k;
  static constexpr int kLeadSteps = Config::tile().lead_steps;
  static_assert(sizeof(Table) == kPairTableBytes &&
                sizeof(Stage<Config>) == Config::tile().stage_bytes());

  // Row tiles that the compiler schedules together. Given more, it hoists loads until it spills;
  // a test for rows that do not exist ends each run.
  static constexpr int kTilesPerRun = kTokens >= 32 ? 4 : kRowTiles;

  using Activations = Array<Words<4>, kTokenTiles>;
  using Sums = Array<Array<float, 4>, kTokenTiles>;

  static QFUSE_DEVICE Table& table() { return *reinterpret_cast<Table*>(dynamic_shared_memory()); }
  static QFUSE_DEVICE Stage<Config>* stages() {
    return reinterpret_cast<Stage<Config>*>(&table() + 1);
  }

  static QFUSE_DEVICE int first_row_of(u32 row_block) {
    return static_cast<int>(u64{row_block} * Config::kN / kBlocksN);
  }

  static QFUSE_DEVICE int k_of_step(int step) {
    return static_cast<int>(block_index() % kSplitK * kSteps + step) * kStageK;
  }

  static QFUSE_DEVICE int warp_k_index() { return u32(warp_index()) % kWarpsK; }

  static QFUSE_DEVICE int first_row_of_tile(int tile) {
    return (u32(warp_index()) / kWarpsK * kRowTiles + tile) * kMmaRows;
  }

  static QFUSE_DEVICE Array<Sums, kRowTiles> accumulate(const Loader& loader, int rows) {
    const auto request = [&](int step, int slot) {
      if (step < kSteps) loader.request(stages()[slot], k_of_step(step));
      commit_copies();
    };
    QFUSE_NO_UNROLL
    for (int step = 0; step < kStages - 1; ++step) request(step, step);

    Array<Sums, kRowTiles> sums{};
    int slot = 0;
    int free_slot = kStages - 1;
    QFUSE_NO_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      if (kLeadSteps < kSteps && step == kSteps - kLeadSteps) let_next_kernel_start();
      wait_for_copies<kStages - 2>();
      sync_block();
      request(step + kStages - 1, free_slot);
      QFUSE_UNROLL
      for (int i = 0; i < kSpansPerWarp; ++i) {
        const int span = warp_k_index() * kSpansPerWarp + i;
        if (Loader::has_depth(k_of_step(step) + span * kScaleK)) {
          multiply_span(sums, stages()[slot], span, rows);
        }
      }
      free_slot = slot;
      slot = slot + 1 == kStages ? 0 : slot + 1;
    }
    return sums;
  }

  // A span is the depth that shares one scale.
  static QFUSE_DEVICE void multiply_span(Array<Sums, kRowTiles>& sums, const Stage<Config>& stage,
                                         int span, int rows) {
    Array<Activations, kPiecesPerSpan> x;
    QFUSE_UNROLL
    for (int piece = 0; piece < kPiecesPerSpan; ++piece) {
      QFUSE_UNROLL
      for (int i = 0; i < kTokenTiles; ++i) {
        x[piece][i] = stage.load_activations(i * kMmaTokens, span * kPiecesPerSpan + piece);
      }
    }
    QFUSE_UNROLL
    for (int tile = 0; tile < kRowTiles; ++tile) {
      const int first_row = first_row_of_tile(tile);
      if (kTilesPerRun < kRowTiles && tile % kTilesPerRun == 0 && first_row >= rows) break;
      const auto words =
          stage.template load_words<kPiecesPerSpan>(first_row, span * kPiecesPerSpan);
      Sums unscaled{};
      QFUSE_UNROLL
      for (int piece = 0; piece < kPiecesPerSpan; ++piece) {
        multiply_piece(unscaled, words[2 * piece], words[2 * piece + 1], x[piece]);
      }
      add_scaled(sums[tile], unscaled, stage.load_scales(first_row, span));
    }
  }

  static QFUSE_DEVICE void multiply_piece(Sums& sums, u32 upper_row, u32 lower_row,
                                          const Activations& x) {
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
};

}  // namespace qfuse::device
