#include "plan/mma_cost.hpp"

#include <algorithm>
#include <cmath>

namespace qfuse::plan {
namespace {

using device::ceil_div;

// Clocks, fitted to 4,300 timings on an H100: 13 shapes from 1536 x 384 to 28672 x 8192.
// A word is the 16 x 16 weights of one instruction.
constexpr double kMultiplyWord = 1.57;  // for each 8 tokens
constexpr double kPanel = 261;
constexpr double kLoadLatency = 1180;
constexpr double kLaunch = 2430;
constexpr double kLaunchWithoutOverlap = 214;
constexpr double kSecondBlock = 350;
constexpr double kFurtherRound = 3580;
constexpr double kSumWarpValue = 0.099;
constexpr double kSumCluster = 492;
constexpr double kByteOfRing = 0.0167;  // deep queues make the SMs finish unevenly
constexpr double kByteOfFirstPanel = 0.0348;

constexpr double kL2BytesPerClock = 75;
constexpr double kLinesLostPerRow = 0.098;  // memory is slower for short pieces
constexpr double kStagesBeingRead = 1.37;
constexpr double kExposedShareOfLastStage = 0.634;

// What the math is slowed by: for each 64 words of a warp's loop, and for each 8 of its tiles of
// sums, if two blocks share the registers or there are more than 8.
constexpr double kLongLoop = 0.068;
constexpr double kSharedRegisters = 0.129;
constexpr double kManySums = 0.095;
constexpr double kFourWarpsOfRows = 1.1;  // as a factor

struct Decoding {
  double word;
  double activations;  // for each 8 tokens, shared by a warp's row tiles
  double step;
};

constexpr Decoding kByTable{.word = 2.45, .activations = 1.07, .step = 127};
constexpr Decoding kByArithmetic{.word = 3.0, .activations = 0, .step = 151};

double multiply_stage_clocks(const MmaTile& tile) {
  const Decoding decoding = tile.weights.table_bytes > 0 ? kByTable : kByArithmetic;
  const double word =
      (tile.weights.bits < 16 ? decoding.word : 0) +
      tile.token_tiles() * (kMultiplyWord + decoding.activations / tile.row_tiles());
  const double warp_words = tile.row_tiles() * tile.warp_k() / 16.0;
  const double sums = tile.row_tiles() * tile.token_tiles() / 8.0;
  const double for_length = 1 + kLongLoop * warp_words * (1 + tile.token_tiles() / 4.0) / 64;
  const double for_registers =
      1 + kSharedRegisters * (tile.blocks_per_sm - 1) * sums + kManySums * std::max(0.0, sums - 1);
  return warp_words * tile.warps_n * tile.warps_k * word * for_length * for_registers *
             (tile.warps_n >= 4 ? kFourWarpsOfRows : 1) +
         decoding.step;
}

}  // namespace

double modelled_clocks(const MmaTile& tile, const MatmulProblem& problem,
                       const Architecture& arch) {
  const double weight_blocks = 1.0 * tile.blocks_n * tile.split_k;
  const double blocks = std::ceil(weight_blocks * ceil_div(problem.most_tokens, tile.m) /
                                  usable_sms(tile.split_k, arch));
  const double together = std::min<double>(blocks, tile.blocks_per_sm);
  const double rounds = std::ceil(blocks / together);

  const int steps = tile.steps(problem.k);
  const int first_steps = std::min(tile.stages, steps);
  const double depth = std::min(steps * tile.k, problem.k);
  const MmaWeights& weights = tile.weights;
  const double scale_bytes = scale_bytes_per_weight(weights);
  const double weight_bytes =
      depth * weights.count * problem.n / tile.blocks_n * (weights.bits / 8.0 + scale_bytes);
  const double stage = multiply_stage_clocks(tile);
  const double streaming = soft_maximum(
      {weight_blocks * weight_bytes / arch.sm_count / arch.memory_bytes_per_clock *
           (1 + kLinesLostPerRow / tile.weight_lines()),
       blocks * (weight_bytes + 2 * depth * tile.m) / kL2BytesPerClock,
       blocks * (depth / tile.k * stage + (ceil_div(steps, tile.panel_steps) - 1) * kPanel),
       rounds * (steps - first_steps) / (tile.stages - kStagesBeingRead) * kLoadLatency});

  const double start = kLaunch + (tile.blocks_per_sm == together ? kLaunchWithoutOverlap : 0) +
                       (together - 1) * kSecondBlock +
                       kByteOfRing * together * first_steps * tile.stage_weight_bytes() +
                       kByteOfFirstPanel * tile.rows() *
                           std::min(tile.panel_steps * tile.k, problem.k) * scale_bytes;
  const double end = kExposedShareOfLastStage * stage +
                     kSumWarpValue * tile.m * tile.rows() * tile.warps_k +
                     (tile.split_k > 1 ? kSumCluster : 0);
  return start + streaming + rounds * end + (rounds - 1) * kFurtherRound;
}

}  // namespace qfuse::plan
