// Adds up the parts of a split K. Each block of the cluster finishes some of the tokens, and takes
// the parts in the order of the blocks, so every run gives the same bits.
#pragma once

#include "matmul/large/products.cuh"

namespace qfuse::device {

template <class Config>
class ClusterSums {
 public:
  static constexpr int kOwnTiles = Config::tile().own_token_tiles();

  static QFUSE_DEVICE void set_up() { init_barrier(received(), 1); }

  // Afterwards the first sums are the totals, for the job that this gives.
  static QFUSE_DEVICE Job<Config> exchange(Job<Config> job, TileSums<Config>& sums) {
    constexpr int kOwnTokens = kOwnTiles * kMmaTokens;
    const int rank = Job<Config>::rank();
    const int own_tokens = lesser(greater(job.tokens - rank * kOwnTokens, 0), kOwnTokens);
    if (thread_index() == 0) {
      arrive_expecting(received(), kSplitK * ceil_div(own_tokens, kMmaTokens) * u32{sizeof(Inbox)});
    }
    arrive_at_cluster_barrier();  // the inboxes take the place of the stages
    wait_at_cluster_barrier();
    QFUSE_UNROLL
    for (int i = 0; i < kTokenTiles * kRowTiles; ++i) {
      const int tile = i / kRowTiles;
      if (tile * kMmaTokens >= job.tokens) break;
      const Array<float, 4>& part = sums[i % kRowTiles][tile];
      send_to_peer(tile / kOwnTiles, &inbox(rank, tile % kOwnTiles)[i % kRowTiles][thread_index()],
                   {{{to_bits(part[0]), to_bits(part[1]), to_bits(part[2]), to_bits(part[3])}}},
                   received());
    }
    wait_for_phase(received(), 0);
    QFUSE_UNROLL
    for (int i = 0; i < kOwnTiles * kRowTiles; ++i) {
      sums[i % kRowTiles][i / kRowTiles] = total(i / kRowTiles, i % kRowTiles);
    }
    job.first_token += rank * kOwnTokens;
    job.tokens = own_tokens;
    return job;
  }

 private:
  static constexpr int kSplitK = Config::tile().split_k;
  static constexpr int kRowTiles = Config::tile().row_tiles();
  static constexpr int kTokenTiles = Config::tile().token_tiles();

  using Inbox = Array<Array<Words<4>, Config::tile().multiplying_threads()>, kRowTiles>;

  static QFUSE_DEVICE Inbox& inbox(int sender, int tile) {
    return reinterpret_cast<Inbox*>(dynamic_shared_memory())[sender * kOwnTiles + tile];
  }
  static QFUSE_DEVICE Barrier& received() {
    return *reinterpret_cast<Barrier*>(dynamic_shared_memory() + Rings<Config>::kEnd);
  }

  static QFUSE_DEVICE Array<float, 4> total(int tile, int row_tile) {
    Array<float, 4> sum;
    QFUSE_UNROLL
    for (int sender = 0; sender < kSplitK; ++sender) {
      const Words<4> part = inbox(sender, tile)[row_tile][thread_index()];
      QFUSE_UNROLL
      for (int i = 0; i < 4; ++i) {
        sum[i] = sender == 0 ? from_bits(part[i]) : add_rn(sum[i], from_bits(part[i]));
      }
    }
    return sum;
  }
};

}  // namespace qfuse::device
