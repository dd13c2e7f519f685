// x W^T on the fp32 cores, for what tensor cores cannot take: f32 activations, any K, any format.
#pragma once

#include "rowwise/quantized_view.cuh"

namespace qfuse::device {

// Config: kN, kK, kTokens (per thread block) and kWarps. Each warp takes one row of weights.
template <class Config>
class SimtMatmul {
 public:
  // Calls epilogue(token, row, product) once for each output.
  template <class Activation, class Weights, class Epilogue>
  static QFUSE_DEVICE void run(const Activation* x, const Weights& weights, i64 tokens,
                               Epilogue epilogue) {
    constexpr u32 kRowBlocks = ceil_div(Config::kN, Config::kWarps);
    const int row = static_cast<int>(block_index() % kRowBlocks) * Config::kWarps + warp_index();
    const i64 first_token = i64{block_index() / kRowBlocks} * kTokens;
    const auto live_tokens = static_cast<int>(lesser<i64>(tokens - first_token, kTokens));
    if (row >= Config::kN) return;

    Array<float, kTokens> sums{};
    const auto add_chunk = [&](auto chunk) {
      const Array<float, kChunk> decoded = load_weights(weights, row, chunk);
      QFUSE_UNROLL
      for (int token = 0; token < kTokens; ++token) {
        if (token >= live_tokens) break;
        const auto values = load_activations(x + (first_token + token) * Config::kK, chunk);
        QFUSE_UNROLL
        for (int i = 0; i < kChunk; ++i) {
          if (chunk.has(i)) sums[token] = fma_rn(values[i], decoded[i], sums[token]);
        }
      }
    };
    constexpr int kWholeK = Config::kK / kPass * kPass;
    for (int k = 0; k < kWholeK; k += kPass)
      add_chunk(Chunk<kChunk, Fit::Whole>{k + lane_index() * kChunk, kChunk});
    if constexpr (kWholeK < Config::kK) {
      const int k = kWholeK + lane_index() * kChunk;
      add_chunk(Chunk<kChunk, Fit::Ragged>::at(k, Config::kK - k));
    }

    float mine = 0.0F;
    QFUSE_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const float sum = reduce_lanes<kWarpSize>(sums[token], add_rn);
      if (lane_index() == token) mine = sum;
    }
    if (lane_index() < live_tokens) epilogue(first_token + lane_index(), row, mine);
  }

 private:
  static constexpr int kTokens = Config::kTokens;

  // With any other K, rows start in the middle of words, and lanes take single elements.
  static constexpr int kChunk = Config::kK % 8 == 0 ? 8 : 1;
  static constexpr int kPass = kWarpSize * kChunk;

  template <class Weights, class C>
  static QFUSE_DEVICE Array<float, kChunk> load_weights(const Weights& weights, int row, C chunk) {
    chunk.first += i64{row} * Config::kK;
    if constexpr (kChunk == 1) {
      return weights.gather(chunk, SameIndex{});
    } else {
      return weights.load(chunk).decode();
    }
  }

  template <class Activation, class C>
  static QFUSE_DEVICE auto load_activations(const Activation* token, C chunk) {
    if constexpr (kChunk == 1) {
      return load_repeated(token, chunk, SameIndex{});
    } else {
      return load_consecutive(token, chunk, SameIndex{});
    }
  }
};

}  // namespace qfuse::device
