// Four warps take the sums through the generated epilogue. Each thread has one weight row.
#pragma once

#include "matmul/epilogue.cuh"
#include "matmul/tcgen05/pipeline.cuh"

namespace qfuse::device {

template <class Config, class Epilogue>
class Tcgen05Storer {
 public:
  // A warp reaches only its own quarter of the lanes.
  QFUSE_DEVICE Tcgen05Storer(const Epilogue& epilogue, u32 tensor_memory)
      : epilogue_(epilogue), lanes_(tensor_memory + (uniform_warp_index() * kWarpSize << 16)) {}

  template <class Schedule>
  QFUSE_DEVICE void run(const Schedule& schedule) const {
    typename Pipeline::Sums ring;
    Pipeline::for_each_patch(schedule, [&](const Patch& patch) {
      const Factors factors = epilogue_.factors(patch.group, 1.0F);
      const bool has_products = Pipeline::has_products(patch);
      if (has_products) ring.wait_until_filled();
      QFUSE_NO_UNROLL
      for (int first = 0; first < patch.tokens; first += kRun) {
        Run sums{};
        sync_warp();
        QFUSE_UNROLL
        for (int matrix = 0; has_products && matrix < kMatrices; ++matrix) {
          sums[matrix] = load_sums(lanes_ + Config::tile().sum_column(ring.slot(), matrix) + first);
        }
        finish(patch, first, sums, factors);
      }
      if (!has_products) return;
      fence_before_sync();
      ring.release();
      ring.advance();
    });
  }

 private:
  using Pipeline = Tcgen05Pipeline<Config>;
  using Fetched = typename Epilogue::Fetched;

  static constexpr int kMatrices = Config::tile().weights.count;
  static constexpr int kRun = 16;  // tokens in one load of sums
  static constexpr int kBatch = sizeof(Fetched) > 16 ? 2 : kRun;

  using Factors = Array<float, kMatrices>;
  using Run = Array<Array<float, kRun>, kMatrices>;

  // A batch is fetched before any of it is stored, or each load would wait for the store before.
  QFUSE_DEVICE void finish(const Patch& patch, int first, const Run& run, Factors factors) const {
    const int column = patch.row_block * kTensorLanes + thread_index();
    if (column >= Config::kN) return;
    const auto token_at = [&](int i) {
      return patch.first_token + lesser(first + i, patch.tokens - 1);
    };
    Array<Fetched, kBatch> fetched;
    QFUSE_UNROLL
    for (int i = 0; i < kRun; ++i) {
      QFUSE_UNROLL
      for (int ahead = 0; i % kBatch == 0 && ahead < kBatch; ++ahead) {
        fetched[ahead] = epilogue_.fetch(token_at(i + ahead), column, patch.group);
      }
      Factors sums;
      QFUSE_UNROLL
      for (int matrix = 0; matrix < kMatrices; ++matrix) sums[matrix] = run[matrix][i];
      const auto results =
          epilogue_.compute(token_at(i), column, sums, factors, fetched[i % kBatch]);
      if (first + i < patch.tokens) {
        epilogue_.store((patch.first_token + first + i) * Config::kN + column, array_of(results));
      }
    }
  }

  const Epilogue& epilogue_;
  u32 lanes_;
};

}  // namespace qfuse::device
