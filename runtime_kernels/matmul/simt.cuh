// x W^T on the fp32 cores, for what tensor cores cannot take: f32 activations, any K, any format.
#pragma once

#include "rowwise/quantized_view.cuh"

namespace qfuse::device {

// Config: kN, kK, kTokens (per thread block) and kWarps. Each warp takes one row of weights.
// Calls epilogue(token, row, product) once for each output.
template <class Config, class Activation, class Weights, class Epilogue>
QFUSE_DEVICE void run_simt_matmul(const Activation* x, const Weights& weights, i64 tokens,
                                  Epilogue epilogue) {
  constexpr u32 kRowBlocks = ceil_div(Config::kN, Config::kWarps);
  const int row = static_cast<int>(block_index() % kRowBlocks) * Config::kWarps + warp_index();
  const i64 first_token = i64{block_index() / kRowBlocks} * Config::kTokens;
  const auto live_tokens = static_cast<int>(lesser<i64>(tokens - first_token, Config::kTokens));
  if (row >= Config::kN) return;

  Array<float, Config::kTokens> sums{};
  for (int k = lane_index(); k < Config::kK; k += kWarpSize) {
    const float weight = weights[i64{row} * Config::kK + k];
    QFUSE_UNROLL
    for (int i = 0; i < Config::kTokens; ++i) {
      if (i < live_tokens) {
        sums[i] = fma_rn(widen(x[(first_token + i) * Config::kK + k]), weight, sums[i]);
      }
    }
  }

  float mine = 0.0F;
  QFUSE_UNROLL
  for (int i = 0; i < Config::kTokens; ++i) {
    const float sum = reduce_lanes<kWarpSize>(sums[i], add_rn);
    if (lane_index() == i) mine = sum;
  }
  if (lane_index() < live_tokens) epilogue(first_token + lane_index(), row, mine);
}

}  // namespace qfuse::device
