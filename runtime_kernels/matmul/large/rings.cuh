// x, the weights and their scales each have a ring, because their stages differ in depth.
#pragma once

#include "matmul/large/tile.cuh"
#include "matmul/lined.cuh"
#include "matmul/ring.cuh"

namespace qfuse::device {

template <class Config>
class Rings {
  static QFUSE_CONSTEXPR LargeTile tile() { return Config::tile(); }

  static constexpr int kBarriers = tile().barrier_offset(Config::kK);
  static constexpr int kStageBarrierBytes = 2 * sizeof(Barrier);
  static constexpr int kWeightBarriers = kBarriers + tile().stages * kStageBarrierBytes;
  static constexpr int kPanelBarriers = kWeightBarriers + tile().weight_stages * kStageBarrierBytes;
  static constexpr Release kRelease = tile().tma != 0 ? Release::ByWarp : Release::ByLane;

 public:
  static constexpr bool kHasScales = tile().weights.scale_bytes > 0;
  static constexpr int kLoadingThreads = tile().tma != 0 ? 1 : kWarpSize;

  using ActivationStage = Lined<tile().m, tile().activation_lines()>;
  using WeightStage = Lined<tile().rows(), tile().weight_lines()>;
  using PanelStage = Array<u8, greater(tile().panel(Config::kK).bytes(), 1)>;

  using Activations =
      Ring<ActivationStage, tile().stages, tile().weights.table_bytes, kBarriers,
           (tile().multicast > 1) ? Release::ToCluster : kRelease, tile().multicast>;
  using Weights =
      Ring<WeightStage, tile().weight_stages, tile().weight_offset(), kWeightBarriers, kRelease>;
  using Scales =
      Ring<PanelStage, kPanelStages, tile().panel_offset(), kPanelBarriers, Release::ByLane>;

  static constexpr int kEnd = kPanelBarriers + kPanelStages * kStageBarrierBytes;

  static QFUSE_DEVICE void set_up() {
    constexpr int kThreads = tile().multiplying_threads();
    Activations::set_up(kLoadingThreads, kThreads);
    Weights::set_up(kLoadingThreads, kThreads);
    Scales::set_up(2 * kPanelThreads, kThreads);  // once for its stores, and once for its copies
  }

  Activations activations;
  Weights weights;
  Scales scales;
};

}  // namespace qfuse::device
