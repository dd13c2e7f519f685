// Lists the legal tiles, and takes the one with the lowest modelled time.
#include "plan/matmul_tiles.hpp"

#include <algorithm>
#include <optional>

#include "formats/formats.hpp"
#include "plan/mma_cost.hpp"

namespace qfuse::plan {
namespace {

using device::ceil_div;

constexpr int kMaxRowTiles = 8;
constexpr int kMaxStages = 6;

std::optional<std::string> why_not_mma(const MatmulProblem& problem) {
  if (problem.activation == DType::F32) return "tensor cores take bf16 or f16 activations, not f32";
  if (info(problem.format).scale_dtype != DType::F32) {
    return fmt::format("the tensor-core kernel takes nf4 or fp4, not {}",
                       name_of(problem.format.kind));
  }
  if (problem.k % device::kPieceK != 0) {
    return fmt::format("the tensor-core kernel needs K to be a multiple of 32, not {}", problem.k);
  }
  return {};
}

TileChoice simt_tile(const MatmulProblem& problem, std::string why, const TileOverrides& forced) {
  const SimtTile tile =
      overridden(SimtTile{.m = std::min(problem.most_tokens, 16), .n = 4}, forced);
  if (tile.m < 1 || tile.m > 32 || tile.n < 1 || tile.n > 32) {
    fail("the simt tile m = {}, n = {} is not allowed; both go from 1 to 32", tile.m, tile.n);
  }
  return {tile, std::move(why)};
}

bool is_legal(const MmaTile& tile, const MatmulProblem& problem, const Architecture& arch) {
  const int pieces = tile.k / device::kPieceK;
  const int warps = tile.warps_n * tile.warps_k;
  return warps >= 4 && warps <= 16 && pieces % 8 == 0 && tile.threads() % pieces == 0 &&
         (tile.split_k - 1) * tile.steps(problem.k) * tile.k < problem.k &&
         (tile.split_k == 1 || (arch.capability >= kFirstCapabilityWithClusters &&
                                tile.cluster_sum_bytes() <= device::kPairTableBytes)) &&
         tile.shared_bytes() <= arch.shared_bytes_each(1) && resident_blocks(tile, arch) >= 1;
}

// Shares the rows out evenly over whole waves, so that no SM has more to read than another.
void spread_over_sms(MmaTile& tile, const MatmulProblem& problem, const Architecture& arch) {
  const int fewest = ceil_div(problem.n, tile.n);
  const int per_wave = std::max(1, arch.sm_count / tile.split_k);
  const bool one_token_block = problem.most_tokens <= tile.m;
  tile.blocks_n =
      one_token_block ? std::min(device::round_up(fewest, per_wave), problem.n) : fewest;

  const int rows_per_sm = ceil_div(problem.n, tile.blocks_n);
  const int waves = ceil_div(tile.blocks_n, per_wave);
  const int depth = device::round_up(2 * arch.prefetch_bytes / rows_per_sm, tile.k);
  tile.prefetch_k = one_token_block && waves <= 2 ? std::min(depth, problem.k) : 0;
}

template <class Visit>
void for_each_mma_shape(const MatmulProblem& problem, Visit visit) {
  const int scale_k = problem.format.block % 64 == 0 && problem.k % 64 == 0 ? 64 : 32;
  for (const int tokens : {8, 16, 32, 64}) {
    for (const int split_k : {1, 2, 4}) {
      for (const int warps_n : {1, 2, 4}) {
        for (const int warps_k : {2, 4, 8, 16}) {
          for (const int warp_k : {64, 128}) {
            for (int row_tiles = 1; row_tiles <= kMaxRowTiles; ++row_tiles) {
              visit(MmaTile{.m = tokens,
                            .n = warps_n * row_tiles * device::kMmaRows,
                            .k = warps_k * warp_k,
                            .warps_n = warps_n,
                            .warps_k = warps_k,
                            .stages = 0,
                            .split_k = split_k,
                            .blocks_n = 0,
                            .scale_k = scale_k,
                            .prefetch_k = 0});
            }
          }
        }
      }
    }
  }
}

// Fields that follow from the others may be forced freely; the rest select among the candidates.
bool obey(MmaTile& tile, const MatmulProblem& problem, const Architecture& arch,
          const TileOverrides& overrides) {
  if (tile.split_k > arch.max_split_k && !overrides.contains("split_k")) return false;
  const MmaTile forced = overridden(tile, overrides);
  if (forced.blocks_n <= problem.n && std::int64_t{forced.blocks_n} * tile.n >= problem.n) {
    tile.blocks_n = forced.blocks_n;
  }
  if (forced.prefetch_k >= 0 && forced.prefetch_k % device::kPieceK == 0) {
    tile.prefetch_k = forced.prefetch_k;
  }
  return std::ranges::all_of(fields_of(tile), [&](const auto& field) {
    return tile.*field.member == forced.*field.member;
  });
}

TileChoice mma_tile(const MatmulProblem& problem, const Architecture& arch,
                    const TileOverrides& overrides) {
  std::optional<MmaTile> best;
  double best_clocks = 0;
  int legal = 0;
  for_each_mma_shape(problem, [&](MmaTile tile) {
    if (tile.m > std::max(problem.most_tokens, device::kMmaTokens) && !overrides.contains("m"))
      return;
    spread_over_sms(tile, problem, arch);
    for (tile.stages = 2; tile.stages <= kMaxStages; ++tile.stages) {
      if (!is_legal(tile, problem, arch) || !obey(tile, problem, arch, overrides)) continue;
      ++legal;
      const double clocks = modelled_clocks(tile, problem, arch);
      if (!best || clocks < best_clocks) {
        best = tile;
        best_clocks = clocks;
      }
    }
  });
  if (!best) {
    fail("no mma tile for N = {}, K = {} on {} has the forced fields {}", problem.n, problem.k,
         arch.name, overrides);
  }
  return {*best,
          fmt::format("the lowest modelled time, {:.0f} clocks, of {} legal tiles{} on {} SMs",
                      best_clocks, legal, overrides.empty() ? "" : " with the forced fields",
                      arch.sm_count)};
}

}  // namespace

TileChoice choose_matmul_tile(const MatmulProblem& problem, const Architecture& arch,
                              const CompileOptions& options) {
  const std::string& strategy = options.matmul_strategy;
  if (strategy == "simt") return simt_tile(problem, "forced", options.matmul_tile);
  if (!strategy.empty() && strategy != "mma") {
    fail("unknown matmul strategy '{}'; allowed: mma, simt", strategy);
  }
  const std::optional<std::string> obstacle = why_not_mma(problem);
  if (!obstacle) return mma_tile(problem, arch, options.matmul_tile);
  if (strategy == "mma") fail("matmul: the strategy mma cannot be forced: {}", *obstacle);
  return simt_tile(problem, *obstacle, options.matmul_tile);
}

}  // namespace qfuse::plan
