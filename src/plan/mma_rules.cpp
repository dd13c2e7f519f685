#include "plan/mma_rules.hpp"

#include <algorithm>
#include <numeric>

#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "formats/parts.hpp"

namespace qfuse::plan {
namespace {

using device::kLeastSpanK;
using device::kLineK;

bool allows_split(const MmaTile& tile, const MatmulProblem& problem) {
  const std::int64_t last_k = std::int64_t{tile.split_k - 1} * tile.steps(problem.k) * tile.k;
  return is_power_of_two(tile.split_k) && tile.n % (4 * tile.split_k) == 0 && last_k < problem.k;
}

// Fitted to the spills of ptxas 13.0 for sm_100a and sm_103a.
int spare_registers(const MmaTile& tile) {
  if (tile.token_tiles() <= 2) return 0;
  const bool has_float_zero_points = tile.weights.zero_point_bytes > 1;
  return tile.row_tiles() * tile.warp_k() > (has_float_zero_points ? 192 : 256) ? 56 : 28;
}

}  // namespace

MmaWeights weights_of(const MatmulProblem& problem, int stage_k) {
  if (!problem.format) return {problem.matrices, problem.weight_bits(), 0, 0, 0, stage_k};
  const Format format = *problem.format;
  const bool uses_table = info(format).bits == 4 && info(format).family != Family::Integer;
  const auto bytes = [&](Part part) { return static_cast<int>(size_of(dtype_of(format, part))); };
  return {.count = problem.matrices,
          .bits = problem.weight_bits(),
          .table_bytes = uses_table ? device::kPairTableBytes : 0,
          .scale_bytes = static_cast<int>(format.nested ? sizeof(float) : bytes(Part::Scales)),
          .zero_point_bytes = has_zero_points(format) ? bytes(Part::ZeroPoints) : 0,
          .column_k = format.block == kWholeRow
                          ? problem.k
                          : std::gcd(format.block, std::gcd(problem.k, stage_k))};
}

int run_k(const MatmulProblem& problem) { return device::run_depth(problem.k); }

bool allows_depth(const MmaTile& tile, const MatmulProblem& problem) {
  constexpr int kMostWarps = 16;
  constexpr int kMostWarpK = 256;
  return is_power_of_two(tile.k) && tile.k % (tile.warps_k * run_k(problem)) == 0 &&
         tile.warp_k() <= kMostWarpK && tile.weight_lines() >= 1 && tile.activation_lines() >= 2 &&
         tile.warps_n * tile.warps_k <= kMostWarps;
}

bool allows_span(const MmaTile& tile, const MatmulProblem& problem, int scale_k) {
  // NVFP4 scales its weights, a whole run at a time.
  if (problem.format && problem.format->kind == FormatKind::NVFP4) return scale_k == run_k(problem);
  return scale_k % kLeastSpanK == 0 && run_k(problem) % scale_k == 0 &&
         tile.weights.column_k % scale_k == 0;
}

bool allows_tma(const MatmulProblem& problem, const Architecture& arch) {
  return arch.has_clusters() && problem.k % kLineK == 0;
}

bool needs_sm90(const MmaTile& tile) {
  return tile.split_k > 1 || tile.tma != 0 || tile.prefetch_k > 0;
}

bool is_legal(const MmaTile& tile, const MatmulProblem& problem, const Architecture& arch) {
  const bool covers = tile.n % device::kMmaRows == 0 &&
                      std::int64_t{tile.blocks_n} * tile.n >= problem.n &&
                      tile.blocks_n <= problem.n;
  return covers && (tile.m == 4 || tile.m % device::kMmaTokens == 0) &&
         allows_split(tile, problem) && allows_span(tile, problem, tile.scale_k) &&
         (tile.tma == 0 || allows_tma(problem, arch)) &&
         (!needs_sm90(tile) || arch.has_clusters()) &&
         tile.shared_bytes(problem.k) <= arch.shared_bytes_each(tile.blocks_per_sm);
}

bool fits_registers(const MmaTile& tile, const Architecture& arch) {
  constexpr int kOfScheduler = 512;  // for each lane, shared by a quarter of the SM's warps
  constexpr int kOthers = 44;
  const int warps = device::ceil_div(tile.blocks_per_sm * tile.threads(), 4 * device::kWarpSize);
  const int for_each_token_tile = 4 * tile.row_tiles() + 12;
  const int others = kOthers + (arch.spills_sooner ? spare_registers(tile) : 0);
  return tile.token_tiles() * for_each_token_tile + others <= kOfScheduler / warps / 8 * 8;
}

}  // namespace qfuse::plan
