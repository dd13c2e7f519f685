// Takes a thread's outputs through the generated epilogue.
#pragma once

#include "matmul/epilogue.cuh"
#include "matmul/split_sums.cuh"

namespace qfuse::device {

// What the first few outputs read, such as a bias, is fetched before the sums are ready, which
// hides its latency.
template <class Config, class Epilogue>
class Outputs {
 public:
  QFUSE_DEVICE Outputs(const Share<Config>& share, Epilogue epilogue)
      : share_(share),
        epilogue_(epilogue),
        factors_(epilogue.factors(0, Config::Decoder::kSumFactor)) {}

  QFUSE_DEVICE void fetch_first_batch() { fetch_batch(0); }

  QFUSE_DEVICE void finish() {
    if (share_.rows <= first_own_row()) return;
    QFUSE_NO_UNROLL
    for (int first = 0; first < kCount; first += kBatch) {
      if (first > 0) {
        if (first * kThreads >= share_.tokens * kOwnRows) return;
        fetch_batch(first);
      }
      Array<Array<float, kMatrices>, kBatch> sums;
      QFUSE_UNROLL
      for (int i = 0; i < kBatch * kMatrices; ++i) {
        const Place place = place_of(first + i / kMatrices);
        sums[i / kMatrices][i % kMatrices] =
            SplitSums<Config>::total(place.token, i % kMatrices, place.row - first_own_row());
      }
      QFUSE_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const Place place = place_of(first + i);
        const i64 token = share_.first_token + place.token;
        const int row = share_.first_row + place.row;
        epilogue_.store(token * Config::kN + row,
                        array_of(epilogue_.compute(token, row, sums[i], factors_, fetched_[i])));
      }
    }
  }

 private:
  using Fetched = typename Epilogue::Fetched;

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
      fetched_[i] =
          epilogue_.fetch(share_.first_token + place.token, share_.first_row + place.row, 0);
    }
  }

  Share<Config> share_;
  Epilogue epilogue_;
  Array<float, kMatrices> factors_;
  Array<Fetched, kBatch> fetched_;
};

}  // namespace qfuse::device
