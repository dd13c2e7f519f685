// Takes a thread's outputs through the generated epilogue.
#pragma once

#include "matmul/split_sums.cuh"

namespace qfuse::device {

// fetch(token, row) loads what the epilogue reads, such as a bias. The first few are fetched before
// the sums are ready, which hides their latency.
template <class Config, class Fetch>
class Outputs {
 public:
  QFUSE_DEVICE Outputs(const Share<Config>& share, Fetch fetch) : share_(share), fetch_(fetch) {}

  QFUSE_DEVICE void fetch_first_batch() { fetch_batch(0); }

  template <class Epilogue>
  QFUSE_DEVICE void finish(Epilogue epilogue) {
    if (share_.rows <= first_own_row()) return;
    QFUSE_NO_UNROLL
    for (int first = 0; first < kCount; first += kBatch) {
      if (first > 0) {
        if (first * kThreads >= share_.tokens * kOwnRows) return;
        fetch_batch(first);
      }
      Array<Array<float, kMatrices>, kBatch> products;
      QFUSE_UNROLL
      for (int i = 0; i < kBatch * kMatrices; ++i) {
        const Place place = place_of(first + i / kMatrices);
        const float sum =
            SplitSums<Config>::total(place.token, i % kMatrices, place.row - first_own_row());
        products[i / kMatrices][i % kMatrices] = mul_rn(sum, Config::Decoder::kSumFactor);
      }
      QFUSE_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const Place place = place_of(first + i);
        epilogue(share_.first_token + place.token, share_.first_row + place.row, products[i],
                 fetched_[i]);
      }
    }
  }

 private:
  template <class F>
  static auto result_of(F fetch) -> decltype(fetch(0, 0));
  using Fetched = decltype(result_of(*static_cast<Fetch*>(nullptr)));

  static constexpr int kThreads = Config::tile().multiplying_threads();
  static constexpr int kMatrices = Config::tile().weights.count;
  static constexpr int kOwnRows = SplitSums<Config>::kOwnRows;
  static constexpr int kCount = ceil_div(Config::tile().m * kOwnRows, kThreads);
  static constexpr int kMostHeldBytes = 64;
  static constexpr int kBatch =
      lesser(lesser(kCount, 8), greater<int>(kMostHeldBytes / sizeof(Fetched), 1));

  struct Place {
    int token;
    int row;
  };

  static QFUSE_DEVICE int first_own_row() { return Share<Config>::rank() * kOwnRows; }

  // Outputs that do not exist repeat one that does. Without branches, a batch's math overlaps.
  QFUSE_DEVICE Place place_of(int i) const {
    const u32 index = i * kThreads + thread_index();
    return {lesser<int>(index / kOwnRows, share_.tokens - 1),
            lesser<int>(first_own_row() + index % kOwnRows, share_.rows - 1)};
  }

  QFUSE_DEVICE void fetch_batch(int first) {
    QFUSE_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      const Place place = place_of(first + i);
      fetched_[i] = fetch_(share_.first_token + place.token, share_.first_row + place.row);
    }
  }

  Share<Config> share_;
  Fetch fetch_;
  Array<Fetched, kBatch> fetched_;
};

}  // namespace qfuse::device
