// Empties the rings into a thread's sums. One batch of weights is decoded while the tensor cores
// work on the one before.
#pragma once

#include "matmul/large/ranges.cuh"

namespace qfuse::device {

template <class Config>
class MainLoop {
 public:
  QFUSE_DEVICE void multiply(const Job<Config>& job, bool has_rows, TileSums<Config>& sums) {
    if (job.steps == 0 || !has_rows) return let_pass(job);
    RowRanges<Config> ranges;
    Products::hold(sums);
    // If a loop could be skipped, ptxas would copy sums that are under way, and so serialize wgmma.
    int first = 0;
    QFUSE_NO_UNROLL
    do {
      const int steps = lesser(job.steps - first, kPanelSteps);
      const u32 k = Job<Config>::k_of_step(first);
      if (kHasScales) rings_.scales.wait_until_filled();
      const auto panels = Fragments<Config>::own_rows_of(
          Panels<Config>::at(rings_.scales.stage().items), job.stored_rows(), k);
      if constexpr (kNeedsRange) {
        Products::template wait<0>(sums);
        ranges.cover(panels, lesser<u32>(steps * kStepK, Config::kK - k), sums);
        Products::hold(sums);
      }
      int step = 0;
      QFUSE_NO_UNROLL
      do {
        const u32 panel_k = step * kStepK;
        rings_.weights.wait_until_filled();
        add_step(
            {rings_.weights.stage(),
             array_of(panels[0].from(0, panel_k), panels[1].from(0, panel_k)), ranges.factors()},
            k + panel_k, first + step == 0, sums);
      } while (++step < steps);
      if (kHasScales) rings_.scales.release();
      rings_.scales.advance();
      first += kPanelSteps;
    } while (first < job.steps);
    Products::template wait<0>(sums);
    rings_.activations.release_previous_if(true);
    if constexpr (kNeedsRange) ranges.undo(sums);
  }

 private:
  using Products = typename Config::template Products<Config>;

  static constexpr int kStepK = Job<Config>::kStepK;
  static constexpr int kStageK = Config::tile().k;
  static constexpr int kPanelSteps = Config::tile().panel_steps;
  static constexpr int kRunK = Fragments<Config>::kRunK;
  static constexpr int kBatchK = Products::kBatchRuns * kRunK;
  static constexpr bool kHasScales = Rings<Config>::kHasScales;
  static constexpr bool kNeedsRange = Config::Decoder::kNeedsRange;
  // 16-bit weights are loaded straight into a batch, which an earlier product may still be reading.
  static constexpr bool kLoadsAhead =
      Config::Decoder::kBits < 16 &&
      Config::tile().least_registers() + 24 * Config::tile().row_tiles() <=
          Config::tile().registers();
  static_assert(kStepK / kBatchK % 2 == 0);

  // A warpgroup without rows must still release every stage.
  QFUSE_DEVICE void let_pass(const Job<Config>& job) {
    const auto pass = [](auto& ring) {
      ring.wait_until_filled();
      ring.release();
      ring.advance();
    };
    QFUSE_NO_UNROLL
    for (int step = 0; step < job.steps; ++step) {
      if (kHasScales && step % kPanelSteps == 0) pass(rings_.scales);
      pass(rings_.weights);
      QFUSE_NO_UNROLL
      for (int k = 0; k < kStepK; k += kStageK) pass(rings_.activations);
    }
  }

  QFUSE_DEVICE void add_step(Fragments<Config> fragments, u32 first_k, bool is_first,
                             TileSums<Config>& sums) {
    Array<typename Fragments<Config>::Loaded, Products::kBatchRuns> loaded;
    const auto load = [&](int k) {
      QFUSE_UNROLL
      for (int run = 0; run < Products::kBatchRuns; ++run)
        loaded[run] = fragments.load(k + run * kRunK);
    };
    QFUSE_UNROLL
    for (int k = 0; k < kStepK; k += kBatchK) {
      if (k == 0 || !kLoadsAhead) load(k);
      auto& batch = batches_[k / kBatchK % 2];
      QFUSE_UNROLL
      for (int run = 0; run < Products::kBatchRuns; ++run) {
        batch[run] = fragments.decode(loaded[run], k + run * kRunK);
      }
      if (kLoadsAhead && k + kBatchK < kStepK) load(k + kBatchK);
      if (k % kStageK == 0) rings_.activations.wait_until_filled();
      // Only the end of a step can lie past K.
      Products::start(sums, batch, rings_.activations.stage(), k % kStageK,
                      k + kBatchK <= Config::kK % kStepK ? 0 : first_k + k);
      if (k + kBatchK == kStepK) rings_.weights.release();
      Products::template wait<1>(sums);
      if (k % kStageK == 0) rings_.activations.release_previous_if(k > 0 || !is_first);
      if ((k + kBatchK) % kStageK == 0) rings_.activations.advance();
    }
    rings_.weights.advance();
  }

  Rings<Config> rings_;
  Array<Array<typename Fragments<Config>::Run, Products::kBatchRuns>, 2> batches_;
};

}  // namespace qfuse::device
