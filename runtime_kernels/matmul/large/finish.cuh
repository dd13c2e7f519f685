// Takes a thread's sums through the generated epilogue, straight from its registers.
#pragma once

#include "matmul/epilogue.cuh"
#include "matmul/large/products.cuh"

namespace qfuse::device {

template <class Config, class Epilogue>
class Finisher {
 public:
  QFUSE_DEVICE Finisher(const Epilogue& epilogue, int group)
      : epilogue_(epilogue), factors_(epilogue.factors(group, Config::Decoder::kSumFactor)) {}

  QFUSE_DEVICE void finish(const Job<Config>& job, const TileSums<Config>& sums) const {
    const int lane_token = lane_index() % 4 * 2;
    QFUSE_UNROLL
    for (int tile = 0; tile < kRowTiles; ++tile) {
      QFUSE_UNROLL
      for (int first = 0; first < 2 / kMatrices; first += kWidth) {
        const int row = tile * Fragments<Config>::kTileGap + Fragments<Config>::first_row() + first;
        if (row >= job.rows) continue;
        finish_rows(
            {job.first_token + lane_token, job.tokens - lane_token, job.first_row + row, job.group},
            [&](int matrix, int slot, int i) {
              return sums[tile][slot / 2][2 * (first + i + matrix) + slot % 2];
            });
      }
    }
  }

 private:
  using Fetched = typename Epilogue::Fetched;

  static constexpr int kMatrices = Config::tile().weights.count;
  static constexpr int kRowTiles = Config::tile().row_tiles();
  static constexpr int kSlots = 2 * Config::tile().own_token_tiles();           // a thread's tokens
  static constexpr int kWidth = kMatrices == 1 && Config::kN % 2 == 0 ? 2 : 1;  // rows in one store
  static constexpr int kMostHeldBytes = 96;
  static constexpr int kBatch =
      lesser(greater<int>(kMostHeldBytes / (kWidth * sizeof(Fetched)), 1), 16);

  struct Strip {
    i64 first_token;
    int tokens;
    int column;
    int group;
  };

  static QFUSE_CONSTEXPR int token_of(int slot) { return slot / 2 * kMmaTokens + slot % 2; }

  // A batch is fetched before any of it is stored, or each load would wait for the store before.
  template <class SumOf>
  QFUSE_DEVICE void finish_rows(Strip strip, SumOf sum_of) const {
    QFUSE_UNROLL
    for (int first = 0; first < kSlots; first += kBatch) {
      if (token_of(first) >= strip.tokens) return;
      // Tokens that do not exist repeat one that does. Without branches, a batch's math overlaps.
      const auto token_at = [&](int slot) {
        return strip.first_token + lesser(token_of(slot), strip.tokens - 1);
      };
      Array<Fetched, kBatch * kWidth> fetched;
      QFUSE_UNROLL
      for (int i = 0; i < kBatch * kWidth; ++i) {
        if (first + i / kWidth >= kSlots) break;
        fetched[i] =
            epilogue_.fetch(token_at(first + i / kWidth), strip.column + i % kWidth, strip.group);
      }
      QFUSE_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const int slot = first + i;
        if (slot >= kSlots) break;
        const auto result = [&](int next) {
          Array<float, kMatrices> sums;
          QFUSE_UNROLL
          for (int matrix = 0; matrix < kMatrices; ++matrix) {
            sums[matrix] = sum_of(matrix, slot, next);
          }
          return epilogue_.compute(token_at(slot), strip.column + next, sums, factors_,
                                   fetched[i * kWidth + next]);
        };
        Array<decltype(result(0)), kWidth> results;
        QFUSE_UNROLL
        for (int next = 0; next < kWidth; ++next) results[next] = result(next);
        if (token_of(slot) < strip.tokens) {
          epilogue_.store((strip.first_token + token_of(slot)) * Config::kN + strip.column,
                          results);
        }
      }
    }
  }

  const Epilogue& epilogue_;
  Array<float, kMatrices> factors_;
};

}  // namespace qfuse::device
