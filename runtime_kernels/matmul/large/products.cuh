// The two ways to multiply runs of decoded weights by a stage of x. Both lay out their sums alike.
//
//   kBatchRuns  that start() takes together
//   start()     begins to add the runs at depth `stage_k` of the stage, which is `k` of the weights
//   wait()      until all but the last `Pending` batches have read their operands and are added
//   hold()      keeps the compiler from moving work on the sums past this place
#pragma once

#include "matmul/large/descriptor.cuh"
#include "matmul/large/fragments.cuh"
#include "matmul/large/job.cuh"

namespace qfuse::device {

// Lane 4g + t has, of each row tile and 8 tokens: tokens 2t and 2t + 1 of one row, then of the
// next.
template <class Config>
using TileSums =
    Array<Array<Array<float, 4>, Config::tile().token_tiles()>, Config::tile().row_tiles()>;

template <class Config>
struct WarpgroupProducts {
  using Run = typename Fragments<Config>::Run;

  static constexpr int kRowTiles = Fragments<Config>::kRowTiles;
  static constexpr int kBatchRuns = kRowTiles == 1 ? 2 : 1;

  static QFUSE_DEVICE void start(TileSums<Config>& sums, Array<Run, kBatchRuns>& runs,
                                 const typename Rings<Config>::ActivationStage& x, int stage_k,
                                 u32 k) {
    constexpr int kFragments = 2 * kBatchRuns * kRowTiles;
    const auto fragment = [&](int i) -> Fragment& {
      return runs[i / kRowTiles / 2][i / kRowTiles % 2][i % kRowTiles];
    };
    QFUSE_UNROLL
    for (int i = 0; i < 4 * kFragments; ++i) {
      // Past K, x is zero but the scales are stale.
      if (!Job<Config>::has_depth(k + i / 4 / kRowTiles / 2 * kLeastSpanK)) {
        fragment(i / 4)[i % 4] = 0;
      }
      pin(fragment(i / 4)[i % 4]);
    }
    const Descriptor lines(&x);
    begin_products();
    QFUSE_UNROLL
    for (int i = 0; i < kFragments; ++i) {
      const int byte = 2 * (stage_k + i / kRowTiles * kMmaK);
      Config::start_product(sums[i % kRowTiles], fragment(i), lines.at(x.offset(0, byte)));
    }
    commit_products();
  }

  template <int Pending>
  static QFUSE_DEVICE void wait(TileSums<Config>& sums) {
    wait_for_products<Pending>();
    if constexpr (Pending == 0) hold(sums);
  }

  static QFUSE_DEVICE void hold(TileSums<Config>& sums) {
    QFUSE_UNROLL
    for (int i = 0; i < kRowTiles * 4 * kTokenTiles; ++i) {
      pin(sums[i / 4 / kTokenTiles][i / 4 % kTokenTiles][i % 4]);
    }
  }

 private:
  static constexpr int kTokenTiles = Config::tile().token_tiles();
};

template <class Config>
struct WarpProducts {
  using Run = typename Fragments<Config>::Run;

  static constexpr int kBatchRuns = 1;

  static QFUSE_DEVICE void start(TileSums<Config>& sums, const Array<Run, kBatchRuns>& runs,
                                 const typename Rings<Config>::ActivationStage& x, int stage_k,
                                 u32 k) {
    if (!Job<Config>::has_depth(k)) return;
    const u32 first = x.offset(lane_index() % 8, lane_index() / 8 * 16);
    QFUSE_UNROLL
    for (int tile = 0; tile < kTokenTiles; ++tile) {
      const auto b = load_matrices<4>(x.bytes + x.moved(first, tile * kMmaTokens, 2 * stage_k));
      QFUSE_UNROLL
      for (int i = 0; i < 2 * kRowTiles; ++i) {
        const int half = i / kRowTiles;
        multiply_fragments<typename Config::Activation>(
            sums[i % kRowTiles][tile], runs[0][half][i % kRowTiles], b[2 * half], b[2 * half + 1]);
      }
    }
  }

  template <int Pending>
  static QFUSE_DEVICE void wait(TileSums<Config>& /*sums*/) {}
  static QFUSE_DEVICE void hold(TileSums<Config>& /*sums*/) {}

 private:
  static constexpr int kRowTiles = Fragments<Config>::kRowTiles;
  static constexpr int kTokenTiles = Config::tile().token_tiles();
};

}  // namespace qfuse::device
