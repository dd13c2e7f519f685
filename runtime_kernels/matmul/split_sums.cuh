// Adds up the parts of a split K: first the warps of a block, then the blocks of a cluster.
// The order is fixed, so every run gives the same bits, and there is no workspace.
#pragma once

#include "matmul/mma_tile.cuh"
#include "ptx/pipeline.cuh"
#include "ptx/scalar.cuh"
#include "ptx/threads.cuh"

namespace qfuse::device {

template <class Config>
class SplitSums {
 public:
  // Both areas are shared memory that the main loop has finished with.
  QFUSE_DEVICE SplitSums(void* warp_area, void* cluster_area, int tokens, int rows)
      : warp_sums_(static_cast<WarpSums*>(warp_area)),
        inboxes_(static_cast<Inbox*>(cluster_area)),
        tokens_(tokens),
        rows_(rows) {
    sync_block();
    if constexpr (kSplitK > 1) arrive_at_cluster_barrier_relaxed();  // peers may now write here
  }

  // Takes one mma result: tokens 2t and 2t + 1 of rows g and g + 8, in lane 4g + t.
  QFUSE_DEVICE void put(int warp_k, int first_token, int first_row, const Array<float, 4>& sums) {
    QFUSE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int token = first_token + lane_index() % 4 * 2 + i % 2;
      if (kTokens % kMmaTokens != 0 && token >= kTokens) continue;
      warp_sums_[warp_k][token][first_row + lane_index() / 4 + i / 2 * 8] = sums[i];
    }
  }

  // Calls emit(token, row, sum) once in the cluster for each output.
  template <class Emit>
  QFUSE_DEVICE void finish(Emit emit) const {
    sync_block();
    if constexpr (kSplitK == 1) {
      for_each_output<kOutputs>(
          0, [&](int /*i*/, int token, int row) { emit(token, row, sum_of_warps(token, row)); });
    } else {
      // Each block finishes one share of the outputs, from an inbox for each of its peers.
      const int rank = static_cast<int>(block_index() % kSplitK);
      wait_at_cluster_barrier();
      for_each_output<kOutputs>(0, [&](int i, int token, int row) {
        store_in_peer(&inboxes_[rank][i % kShare], i / kShare, sum_of_warps(token, row));
      });
      arrive_at_cluster_barrier();
      wait_at_cluster_barrier();
      for_each_output<kShare>(rank * kShare, [&](int i, int token, int row) {
        float sum = inboxes_[0][i];
        QFUSE_UNROLL
        for (int peer = 1; peer < kSplitK; ++peer) sum = add_rn(sum, inboxes_[peer][i]);
        emit(token, row, sum);
      });
    }
  }

 private:
  static constexpr int kThreads = Config::tile().threads();
  static constexpr int kTokens = Config::tile().m;
  static constexpr int kRows = Config::tile().n;
  static constexpr int kWarpsK = Config::tile().warps_k;
  static constexpr int kSplitK = Config::tile().split_k;
  static constexpr int kOutputs = kTokens * kRows;
  static constexpr int kShare = kOutputs / kSplitK;

  using WarpSums = float[kTokens][Config::tile().sum_stride()];
  using Inbox = float[kShare];

  QFUSE_DEVICE float sum_of_warps(int token, int row) const {
    float sum = warp_sums_[0][token][row];
    QFUSE_UNROLL
    for (int warp = 1; warp < kWarpsK; ++warp) sum = add_rn(sum, warp_sums_[warp][token][row]);
    return sum;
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

  WarpSums* warp_sums_;
  Inbox* inboxes_;
  int tokens_;
  int rows_;
};

}  // namespace qfuse::device
