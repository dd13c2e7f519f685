// x W^T for few tokens, on tensor cores through mma.sync, with weights read as they are stored.
#pragma once

#include "matmul/loaders.cuh"
#include "matmul/outputs.cuh"
#include "matmul/ring.cuh"
#include "matmul/warp_sums.cuh"

namespace qfuse::device {

// Config: Activation, Format, Decoder, kGroups, kN, kK, kSwizzled, kOneTokenBlock and tile().
template <class Config>
class MmaMatmul {
 public:
  // `scales` has the StoredScales of each matrix. An output may be stored more than once.
  template <class Loader, class Scales, class Epilogue>
  static QFUSE_DEVICE void run(const Loader& loader, const Scales& scales, i64 tokens,
                               Epilogue epilogue) {
    // Any later, and an SM that has finished could get two blocks of the next matmul.
    let_next_kernel_start();
    const auto share = Share<Config>::of_block(tokens);
    if (thread_index() == kThreads) set_up(loader, scales, share);
    sync_block();
    const u32 warp = uniform_warp_index();
    if (warp >= kThreads / kWarpSize) {
      wait_for_earlier_kernels();
      if (thread_index() < kThreads + Loader::kThreads) fill_stages(loader, share);
      return;
    }

    Config::Decoder::template fill_table<kThreads>();
    WarpSums<Config> sums(warp);
    wait_for_earlier_kernels();
    request_panels(0, scales, share);
    Outputs<Config, Epilogue> outputs(share, epilogue);
    if (kHasSpareRegisters) outputs.fetch_first_batch();
    empty_stages(sums, scales, share);
    if (!kHasSpareRegisters) outputs.fetch_first_batch();

    SplitSums<Config>::begin();
    sums.hand_in();
    SplitSums<Config>::exchange(share.tokens);
    outputs.finish();
  }

 private:
  static constexpr int kThreads = Config::tile().multiplying_threads();
  static constexpr int kStageK = Config::tile().k;
  static constexpr bool kHasSpareRegisters =
      Config::tile().row_tiles() * Config::tile().token_tiles() <= 8;
  static constexpr int kStages = Config::tile().stages;
  static constexpr int kSteps = Share<Config>::kSteps;
  static constexpr int kPanelSteps = Config::tile().panel_steps;
  static constexpr int kPrefetchedSteps =
      lesser(ceil_div(Config::tile().prefetch_k, kStageK), kSteps);

  static constexpr int kPanelOffset = Config::tile().panel_offset();
  static constexpr int kPanelBytes = Config::tile().panel(Config::kK).bytes();
  static_assert(sizeof(Stage<Config>) == Config::tile().stage_bytes());

  // The first barrier is SplitSums'.
  using Stages = Ring<Stage<Config>, kStages, Config::tile().weights.table_bytes,
                      Config::tile().barrier_offset(Config::kK) + sizeof(Barrier),
                      Config::tile().tma != 0 ? Release::ByWarp : Release::ByLane>;

  static QFUSE_DEVICE StoredRows rows_of(const Share<Config>& share) {
    return {share.first_row, share.rows};
  }

  // One pair of panels is read while the next arrives.
  static QFUSE_DEVICE Panels<Config> panels_at(u32 index) {
    return Panels<Config>::at(dynamic_shared_memory() + (kPanelOffset + index % 2 * kPanelBytes));
  }

  template <class Scales>
  static QFUSE_DEVICE void request_panels(int index, const Scales& scales,
                                          const Share<Config>& share) {
    panels_at(index).request(scales, rows_of(share), Share<Config>::k_of_step(index * kPanelSteps));
  }

  // Prefetches keep the memory busy across the gap between two kernels.
  template <class Loader, class Scales>
  static QFUSE_DEVICE void set_up(const Loader& loader, const Scales& scales,
                                  const Share<Config>& share) {
    loader.set_up();
    Stages::set_up(Loader::kThreads, kThreads);
    SplitSums<Config>::set_up(share.tokens);
    publish_barriers();
    if constexpr (kPrefetchedSteps > 0) {
      if (Share<Config>::rank() == 0) Panels<Config>::prefetch(scales, rows_of(share));
      QFUSE_NO_UNROLL
      for (int step = 0; step < kPrefetchedSteps; ++step) {
        loader.prefetch(share, Share<Config>::k_of_step(step));
      }
    }
  }

  template <class Loader>
  static QFUSE_DEVICE void fill_stages(const Loader& loader, const Share<Config>& share) {
    Stages ring;
    QFUSE_NO_UNROLL
    for (int step = 0; step < kSteps; ++step, ring.advance()) {
      ring.wait_until_free();
      // The first stage would arrive late if a whole ring of loads from every SM went with it.
      if (kPrefetchedSteps > 0 && step == kPrefetchedSteps + 1 && step < kStages) {
        Stages().wait_until_filled();
      }
      loader.request(share, Share<Config>::k_of_step(step), ring.stage(), ring.filled());
    }
    loader.finish();
  }

  template <class Scales>
  static QFUSE_DEVICE void empty_stages(WarpSums<Config>& sums, const Scales& scales,
                                        const Share<Config>& share) {
    Stages ring;
    QFUSE_NO_UNROLL
    for (int panel = 0; panel < ceil_div(kSteps, kPanelSteps); ++panel) {
      const int first = panel * kPanelSteps;
      wait_for_copies();
      sync_first<kThreads>();  // the first time, also for the table
      if (first + kPanelSteps < kSteps) request_panels(panel + 1, scales, share);
      const auto panels = panels_at(panel).of_row(lane_index() / 4, rows_of(share),
                                                  Share<Config>::k_of_step(first));
      const int steps = lesser(kSteps - first, kPanelSteps);
      QFUSE_NO_UNROLL
      for (int step = 0; step < steps; ++step, ring.advance()) {
        ring.wait_until_filled();
        sums.add(ring.stage(), Share<Config>::k_of_step(first + step), panels, step * kStageK);
        ring.release();
      }
    }
  }
};

}  // namespace qfuse::device
