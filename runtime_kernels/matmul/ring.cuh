// Stages form a ring. Some warps fill them, and the others empty them, each at its own pace.
#pragma once

#include "ptx/pipeline.cuh"
#include "ptx/threads.cuh"

namespace qfuse::device {

enum class Release {
  ByWarp,
  ByLane,  // one lane may speak for its warp, but compute-sanitizer then sees a race with cp.async
  ToCluster,  // for stages that each block of a cluster helps to fill
};

// The offsets are in shared memory. A stage has two barriers.
template <class Stage, int Stages, int Offset, int BarrierOffset, Release How, int Blocks = 1>
class Ring {
 public:
  static QFUSE_DEVICE void set_up(int filling_threads, int emptying_threads) {
    const int releases =
        How == Release::ByLane ? emptying_threads : emptying_threads / kWarpSize * Blocks;
    QFUSE_UNROLL
    for (int slot = 0; slot < Stages; ++slot) {
      init_barrier(barriers()[slot], filling_threads);
      init_barrier(barriers()[Stages + slot], releases);
    }
  }

  QFUSE_DEVICE Stage& stage() const {
    return reinterpret_cast<Stage*>(dynamic_shared_memory() + Offset)[slot_];
  }
  QFUSE_DEVICE Barrier& filled() const { return barriers()[slot_]; }

  QFUSE_DEVICE void wait_until_filled() const { wait_for_phase(filled(), parity_); }
  QFUSE_DEVICE void wait_until_free() const { wait_for_phase(freed(slot_), parity_ ^ 1); }

  QFUSE_DEVICE void release() const { release_if(true, slot_); }
  QFUSE_DEVICE void release_previous_if(bool wanted) const {
    release_if(wanted, slot_ == 0 ? Stages - 1 : slot_ - 1);
  }

  QFUSE_DEVICE void advance() {
    if (++slot_ < Stages) return;
    slot_ = 0;
    parity_ ^= 1;
  }

 protected:
  static QFUSE_DEVICE Barrier* barriers() {
    return reinterpret_cast<Barrier*>(dynamic_shared_memory() + BarrierOffset);
  }
  static QFUSE_DEVICE Barrier& freed(int slot) { return barriers()[Stages + slot]; }

  static QFUSE_DEVICE void release_if(bool wanted, int slot) {
    sync_warp();
    if constexpr (How == Release::ToCluster) {
      arrive_at_peer_if(wanted && lane_index() < Blocks, lane_index() % Blocks, freed(slot));
    } else {
      arrive_if(wanted && (How == Release::ByLane || lane_index() == 0), freed(slot));
    }
  }

  int slot_ = 0;
  u32 parity_ = 0;
};

}  // namespace qfuse::device
