// Adds up the parts of a split K: first the warps of a block, then the blocks of a cluster.
// The order is fixed, so every run gives the same bits, and there is no workspace.
#pragma once

#include "matmul/share.cuh"
#include "matmul/stage.cuh"
#include "ptx/scalar.cuh"

namespace qfuse::device {

template <class Config>
class SplitSums {
 public:
  // Each block of a cluster finishes so many rows of each matrix.
  static constexpr int kOwnRows = Config::tile().n / Config::tile().split_k;

  static QFUSE_DEVICE void set_up(int tokens) {
    if constexpr (kSplitK > 1) {
      init_barrier(received(), 1);
      arrive_expecting(received(), tokens * kRows * u32{sizeof(float)});
    }
  }

  // The sums take the place of what the main loop kept in shared memory.
  static QFUSE_DEVICE void begin() {
    sync_first<kThreads>();
    if constexpr (kSplitK > 1) arrive_at_cluster_barrier();  // peers may now write here
  }

  // Takes one mma result: columns 2t and 2t + 1 of rows g and g + 8, in lane 4g + t.
  static QFUSE_DEVICE void put(int warp_k, int first_token, int first_row,
                               const Array<float, 4>& sums) {
    QFUSE_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (kTokens < kMmaTokens && i % 2 == 1) continue;
      const int token = first_token + token_of_column(lane_index() % 4 * 2 + i % 2);
      warp_sums()[warp_k][token][first_row + lane_index() / 4 + i / 2 * 8] = sums[i];
    }
  }

  static QFUSE_DEVICE void exchange(int tokens) {
    sync_first<kThreads>();
    if constexpr (kSplitK > 1) {
      wait_at_cluster_barrier();
      QFUSE_UNROLL
      for (int first = 0; first < kTokens * kRows / 4; first += kThreads) {
        const u32 i = 4 * (first + thread_index());
        if (i < u32(tokens) * kRows) send(i / kRows, i % kRows);
      }
      wait_for_phase(received(), 0);
    }
  }

  static QFUSE_DEVICE float total(int token, int matrix, int own_row) {
    const int row = matrix * kOwnRows + own_row;
    const auto part = [&](int i) {
      return kSplitK > 1 ? inboxes()[i][token][row] : warp_sums()[i][token][row];
    };
    float sum = part(0);
    QFUSE_UNROLL
    for (int i = 1; i < (kSplitK > 1 ? kSplitK : kWarpsK); ++i) sum = add_rn(sum, part(i));
    return sum;
  }

 private:
  static constexpr int kThreads = Config::tile().multiplying_threads();
  static constexpr int kTokens = Config::tile().m;
  static constexpr int kRows = Config::tile().rows();
  static constexpr int kMatrixRows = Config::tile().n;
  static constexpr int kWarpsK = Config::tile().warps_k;
  static constexpr int kSplitK = Config::tile().split_k;
  static constexpr int kInboxOffset = Config::tile().inbox_offset();
  static constexpr int kBarrierOffset = Config::tile().barrier_offset(Config::kK);

  using Sums = float[kTokens][Config::tile().sum_pitch()];
  using Inbox = float[kTokens][kRows / kSplitK];

  static QFUSE_DEVICE Sums* warp_sums() { return reinterpret_cast<Sums*>(dynamic_shared_memory()); }
  static QFUSE_DEVICE Inbox* inboxes() {
    return reinterpret_cast<Inbox*>(dynamic_shared_memory() + kInboxOffset);
  }
  static QFUSE_DEVICE Barrier& received() {
    return *reinterpret_cast<Barrier*>(dynamic_shared_memory() + kBarrierOffset);
  }

  // Four rows go to their owner together.
  static QFUSE_DEVICE void send(u32 token, u32 row) {
    const auto part = [&](int warp) {
      return *reinterpret_cast<const Words<4>*>(&warp_sums()[warp][token][row]);
    };
    Words<4> sums = part(0);
    QFUSE_UNROLL
    for (int warp = 1; warp < kWarpsK; ++warp) {
      const Words<4> more = part(warp);
      QFUSE_UNROLL
      for (int i = 0; i < 4; ++i) sums[i] = to_bits(add_rn(from_bits(sums[i]), from_bits(more[i])));
    }
    const u32 place = row / kMatrixRows * kOwnRows + row % kOwnRows;
    send_to_peer(row % kMatrixRows / kOwnRows, &inboxes()[Share<Config>::rank()][token][place],
                 sums, received());
  }
};

}  // namespace qfuse::device
