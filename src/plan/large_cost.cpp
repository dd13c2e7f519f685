#include "plan/large_cost.hpp"

#include <algorithm>

namespace qfuse::plan {
namespace {

// Clocks, fitted to timings of wgmma on an H100. A word is 16 x 16 weights.
constexpr double kLaunch = 3390;
constexpr double kWord = 6.2;
constexpr double kWordOfLoneWarpgroup = 4.27;  // several hide one another's latency
constexpr double kWordPerToken = 0.091;
constexpr double kPatch = 862;
constexpr double kStoreOutput = 0.0722;
constexpr double kSplit = 663;
constexpr double kSendSum = 0.332;
constexpr double kWeightLatency = 801;
constexpr double kActivationLatency = 458;
constexpr double kL2BytesPerClock = 108;
constexpr double kExposedShareOfMemory = 0.937;
constexpr double kMemoryLostToIdleness = 0.313;
constexpr double kRegainedShareOfIdleness = 0.2;  // idle SMs leave their power to the others
constexpr double kCostOfIdleSlices = 0.3;

// Under mma.sync each warp also loads x by itself, once for all its row tiles.
constexpr double kMmaWordPerToken = 0.2;
constexpr double kMmaLoadPerToken = 0.11;

double word_clocks(const LargeTile& tile) {
  const double per_token =
      tile.wgmma != 0 ? kWordPerToken : kMmaWordPerToken + kMmaLoadPerToken / tile.row_tiles();
  return kWord + kWordOfLoneWarpgroup / (tile.warpgroups * tile.blocks_per_sm) + per_token * tile.m;
}

// The last round is shared by slices, but a part of a patch takes more than its share of the time.
double rounds_of(double waves, const LargeTile& tile, const MatmulProblem& problem) {
  if (waves <= 1) return 1;
  const double slices = tile.slices();
  // Of a random count, the last is half full on average.
  if (problem.groups > 0) return waves + std::lerp(0.5 / slices, 0.5, kCostOfIdleSlices);
  return std::lerp(std::ceil(waves * slices) / slices, std::ceil(waves), kCostOfIdleSlices);
}

}  // namespace

double modelled_clocks(const LargeTile& tile, const MatmulProblem& problem,
                       const Architecture& arch) {
  const int together = tile.blocks_per_sm;
  const int clusters = std::max(usable_sms(tile.cluster(), arch) * together / tile.cluster(), 1);
  const double waves = token_blocks(problem, tile.m) * tile.row_blocks(problem.n) / clusters;
  const double rounds = rounds_of(waves, tile, problem);
  const int steps = tile.steps(problem.k);
  const double depth =
      std::lerp(rounds, waves, kRegainedShareOfIdleness) * together * steps * tile.step_k;

  const MmaWeights& weights = tile.weights;
  const double weight_bytes = weights.bits / 8.0 + scale_bytes_per_weight(weights);
  const double matrices = weights.count * token_blocks(problem, kTokenClasses.back());
  const double reading =
      matrices * problem.n * problem.k * weight_bytes / arch.sm_count / arch.memory_bytes_per_clock;
  const double streaming = soft_maximum(
      {depth * tile.rows() / 256 * word_clocks(tile),
       depth * (2 * tile.m + tile.rows() * weight_bytes) / kL2BytesPerClock,
       kExposedShareOfMemory * reading * (1 + kMemoryLostToIdleness * (rounds / waves - 1)),
       rounds * steps / (tile.weight_stages - 0.5) * kWeightLatency,
       rounds * steps * tile.step_k / tile.k / (tile.stages - 1) * kActivationLatency});

  const int sums = together * tile.m * tile.rows();
  const double end = kPatch + kStoreOutput * sums / tile.split_k +
                     (tile.split_k > 1 ? kSplit + kSendSum * sums : 0);
  return kLaunch + streaming + rounds * end;
}

}  // namespace qfuse::plan
