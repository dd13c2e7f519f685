#include "plan/mma_cost.hpp"

#include <algorithm>
#include <cmath>

namespace qfuse::plan {
namespace {

using device::ceil_div;

// Clocks, fitted to 2,500 timings on an H100: 18 shapes from 1536 x 384 to 28672 x 8192.
// A word is the 16 x 16 weights of one instruction.
constexpr double kDecodeWord = 5.3;
constexpr double kMultiplyWord = 2.9;      // for each 8 tokens
constexpr double kLoadActivations = 0.66;  // for each 8 tokens, shared by a warp's row tiles
constexpr double kStep = 160;
constexpr double kLoadLatency = 2300;
constexpr double kStartBlock = 600;
constexpr double kSumWarpValue = 1.45 / device::kWarpSize;
constexpr double kSumCluster = 2700;
constexpr double kLaunch = 900;
constexpr double kLaunchWithoutOverlap = 270;
constexpr double kL2BytesPerClock = 34;
constexpr double kExposedShareOfLastStages = 0.68;

constexpr int kRegistersPerSm = 64 << 10;
constexpr int kL1BytesBesideSharedMemory = 28 << 10;

double multiply_stage_clocks(const MmaTile& tile) {
  const double per_word =
      kDecodeWord + tile.token_tiles() * (kMultiplyWord + kLoadActivations / tile.row_tiles());
  return tile.n * tile.k / 256.0 * per_word + kStep;
}

// A copy in flight holds a line of L1, which is what shared memory leaves. A row of scales takes a
// whole line for a few bytes. Short of lines, copies wait for one another.
double l1_shortage(const MmaTile& tile, const Architecture& arch, int blocks_together) {
  const double l1_bytes = arch.shared_bytes_per_sm + kL1BytesBesideSharedMemory -
                          resident_blocks(tile, arch) * tile.shared_bytes();
  return std::max(1.0, 0.5 + blocks_together * tile.n * (128 + tile.k / 2.0) / l1_bytes);
}

// Limits that are close to one another do not overlap fully.
double soft_maximum(std::initializer_list<double> limits) {
  double cubes = 0;
  for (const double limit : limits) cubes += limit * limit * limit;
  return std::cbrt(cubes);
}

}  // namespace

int resident_blocks(const MmaTile& tile, const Architecture& arch) {
  constexpr int kMostRegisters = 240;
  const int sums = (tile.row_tiles() + 1) * tile.token_tiles() * 4;
  const int registers = sums + tile.token_tiles() * 8 + 24;
  if (registers > kMostRegisters || tile.shared_bytes() > arch.shared_bytes_each(1)) return 0;
  const int by_shared_memory = tile.shared_bytes() <= arch.shared_bytes_each(2) ? 2 : 1;
  return std::min(by_shared_memory, kRegistersPerSm / tile.threads() / registers);
}

double modelled_clocks(const MmaTile& tile, const MatmulProblem& problem,
                       const Architecture& arch) {
  const int token_blocks = ceil_div(problem.most_tokens, tile.m);
  const double blocks =
      std::ceil(1.0 * tile.blocks_n * tile.split_k * token_blocks / arch.sm_count);
  const int resident = resident_blocks(tile, arch);
  const auto together = static_cast<int>(std::min<double>(blocks, resident));
  const double rounds = std::ceil(blocks / together);

  const int steps = tile.steps(problem.k);
  const double depth = std::min(steps * tile.k, problem.k);
  const double weight_bytes =
      depth * problem.n / tile.blocks_n * (0.5 + 4.0 / problem.format.block);
  const double stage = multiply_stage_clocks(tile);
  const double streaming = soft_maximum(
      {blocks * weight_bytes / token_blocks / arch.memory_bytes_per_clock,
       blocks * (weight_bytes + 2 * depth * tile.m) / kL2BytesPerClock, blocks * steps * stage,
       rounds * steps / std::min(tile.stages - 1, 2) * kLoadLatency *
           l1_shortage(tile, arch, together)});

  const double start_and_end =
      kStartBlock + kExposedShareOfLastStages * std::min(tile.stages - 1, steps) * stage +
      kSumWarpValue * tile.m * tile.n * tile.warps_k + kSumCluster * std::log2(tile.split_k);
  return kLaunch + (resident == 1 ? kLaunchWithoutOverlap : 0) + streaming + rounds * start_and_end;
}

}  // namespace qfuse::plan
