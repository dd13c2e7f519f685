// What the three roles of the tcgen05 kernel share: their jobs, and the rings between them.
#pragma once

#include "matmul/ring.cuh"
#include "matmul/schedule.cuh"
#include "matmul/tcgen05/tile.cuh"
#include "ptx/tcgen05.cuh"

namespace qfuse::device {

template <class Base>
class BoundedRing : public Base {
 public:
  QFUSE_DEVICE int slot() const { return this->slot_; }
  QFUSE_DEVICE Barrier& freed() const { return Base::freed(slot()); }

  QFUSE_DEVICE void wait_until_filled() const {
    wait_for_phase_or_trap(this->filled(), this->parity_);
    fence_after_sync();
  }

  QFUSE_DEVICE void wait_until_free() const {
    wait_for_phase_or_trap(freed(), this->parity_ ^ 1);
    fence_after_sync();
  }
};

template <class Config>
class Tcgen05Pipeline {
  static QFUSE_CONSTEXPR Tcgen05Tile tile() { return Config::tile(); }

  static constexpr int kSumBarriers = tile().barrier_offset() + 2 * sizeof(Barrier) * tile().stages;

 public:
  using Stages = BoundedRing<Ring<Array<u8, tile().stage_bytes()>, tile().stages, 0,
                                  tile().barrier_offset(), Release::ByWarp>>;
  // Its slots are in tensor memory.
  using Sums = BoundedRing<Ring<u8, tile().accumulators, 0, kSumBarriers, Release::ByWarp>>;

  static constexpr int kSteps = ceil_div(Config::kK, tile().k);

  static QFUSE_DEVICE void set_up() {
    Stages::set_up(1, kWarpSize);
    Sums::set_up(1, kTensorLanes);
    publish_barriers();
  }

  static QFUSE_DEVICE u32& tensor_memory() {
    constexpr int kOffset = tile().address_offset();
    return *reinterpret_cast<u32*>(dynamic_shared_memory() + kOffset);
  }

  template <class Schedule, class Visit>
  static QFUSE_DEVICE void for_each_patch(const Schedule& schedule, Visit visit) {
    const u32 count = schedule.count();
    QFUSE_NO_UNROLL
    for (u32 index = block_index(); index < count; index += block_count()) visit(schedule[index]);
  }

  // Tokens that no expert takes are only stored.
  static QFUSE_DEVICE bool has_products(const Patch& patch) {
    return patch.group < Config::kGroups;
  }

  // The last stage may have fewer.
  static QFUSE_DEVICE int atoms_in(int step) {
    constexpr int kAtoms = tile().band_atoms();
    return lesser(row_atoms() - step * kAtoms, int{kAtoms});
  }

  static QFUSE_CONSTEXPR int row_atoms() {
    constexpr int kBlock = tile().weights.scale_block;
    if constexpr (kBlock > 0) return ceil_div(Config::kK / kBlock, kAtomColumns);
    return 0;
  }

  // A patch with few tokens needs fewer than its tile has.
  static QFUSE_DEVICE int token_bands(const Patch& patch) {
    constexpr int kTokens = tile().m;
    return kTokens > kAtomRows && patch.tokens > kAtomRows ? 2 : 1;
  }
};

}  // namespace qfuse::device
