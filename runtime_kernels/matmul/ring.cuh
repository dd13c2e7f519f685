// The stages form a ring. Some warps fill them, and the others empty them, each at its own pace.
#pragma once

#include "matmul/stage.cuh"

namespace qfuse::device {

template <class Config>
class Ring {
 public:
  static QFUSE_DEVICE void set_up(int filling_threads) {
    QFUSE_UNROLL
    for (int slot = 0; slot < kStages; ++slot) {
      init_barrier(barriers()[slot], filling_threads);
      init_barrier(barriers()[kStages + slot], kMultiplyingWarps * kReleasingLanes);
    }
  }

  QFUSE_DEVICE Stage<Config>& stage() const {
    return reinterpret_cast<Stage<Config>*>(dynamic_shared_memory() + kOffset)[slot_];
  }
  QFUSE_DEVICE Barrier& filled() const { return barriers()[slot_]; }

  QFUSE_DEVICE void wait_until_filled() const { wait_for_phase(filled(), parity_); }
  QFUSE_DEVICE void wait_until_free() const { wait_for_phase(freed(), parity_ ^ 1); }

  QFUSE_DEVICE void release() const {
    sync_warp();
    if (kReleasingLanes > 1 || lane_index() == 0) arrive(freed());
  }

  QFUSE_DEVICE void advance() {
    if (++slot_ < kStages) return;
    slot_ = 0;
    parity_ ^= 1;
  }

 private:
  static constexpr int kStages = Config::tile().stages;
  static constexpr int kMultiplyingWarps = Config::tile().multiplying_threads() / kWarpSize;
  // One lane may speak for its warp, but compute-sanitizer then sees a race with cp.async.
  static constexpr int kReleasingLanes = Config::tile().tma != 0 ? 1 : kWarpSize;
  static constexpr int kOffset = Config::tile().weights.table_bytes;
  static constexpr int kBarrierOffset = Config::tile().barrier_offset(Config::kK);
  static_assert(sizeof(Stage<Config>) == Config::tile().stage_bytes());

  static QFUSE_DEVICE Barrier* barriers() {
    return reinterpret_cast<Barrier*>(dynamic_shared_memory() + kBarrierOffset) + 1;
  }
  QFUSE_DEVICE Barrier& freed() const { return barriers()[kStages + slot_]; }

  int slot_ = 0;
  u32 parity_ = 0;
};

}  // namespace qfuse::device
