#include "plan/mma_tiles.hpp"

#include <algorithm>
#include <optional>

#include "plan/mma_cost.hpp"

namespace qfuse::plan {
namespace {

using device::ceil_div;
using device::kPieceK;

constexpr int kMaxRowTiles = 8;
constexpr int kMaxStages = 6;
constexpr int kLeadSteps = 4;
constexpr std::int64_t kShortStreamBytes = 12 << 20;

// The ways in which the warps of a block can share out a stage. The other fields are left to fill.
std::vector<MmaTile> list_stage_shapes() {
  std::vector<MmaTile> shapes;
  for (const int warps : {4, 8, 16}) {
    for (const int warps_n : {1, 2, 4}) {
      for (const int warp_k : {64, 128}) {
        MmaTile tile{};
        tile.warps_n = warps_n;
        tile.warps_k = warps / warps_n;
        tile.k = tile.warps_k * warp_k;
        // The swizzle in shared memory permutes eight pieces.
        for (int row_tiles = 1; row_tiles <= kMaxRowTiles && tile.k >= 8 * kPieceK; ++row_tiles) {
          tile.n = warps_n * row_tiles * device::kMmaRows;
          shapes.push_back(tile);
        }
      }
    }
  }
  return shapes;
}

// Sets the fields that follow from the others.
void complete(MmaTile& tile, const MatmulProblem& problem, const Architecture& arch) {
  tile.scale_k = problem.format.block % 64 == 0 && problem.k % 64 == 0 ? 64 : 32;

  // Whole waves of blocks share the rows evenly, so that no SM has more to read than another.
  // The last size class has no largest M, so its waves are not known.
  tile.blocks_n = ceil_div(problem.n, tile.n);
  if (problem.most_tokens < kTokenClasses.back()) {
    const int token_blocks = ceil_div(problem.most_tokens, tile.m);
    const int per_wave = std::max(1, arch.sm_count / tile.split_k / token_blocks);
    tile.blocks_n = std::min(device::round_up(tile.blocks_n, per_wave), problem.n);
  }

  const int depth = std::max(1, 2 * arch.prefetch_bytes / tile.n / tile.k) * tile.k;
  tile.prefetch_k = arch.prefetch_bytes > 0 ? std::min(depth, problem.k) : 0;

  // If the next kernel fits beside this one and starts too early, a long stream pushes its
  // prefetch out of L2.
  const bool short_stream = std::int64_t{problem.n} * problem.k / 2 <= kShortStreamBytes;
  tile.lead_steps =
      short_stream || resident_blocks(tile, arch) < 2 ? tile.steps(problem.k) : kLeadSteps;
}

bool is_legal(const MmaTile& tile, const MatmulProblem& problem, const Architecture& arch) {
  const bool cluster_fits = arch.capability >= kFirstCapabilityWithClusters &&
                            tile.cluster_sum_bytes() <= device::kPairTableBytes &&
                            (tile.split_k - 1) * tile.steps(problem.k) * tile.k < problem.k;
  return (tile.split_k == 1 || cluster_fits) && resident_blocks(tile, arch) >= 1;
}

// The tiles that the model was fitted to. No other won on an H100; they run when they are forced.
bool is_usual(const MmaTile& tile, const MatmulProblem& problem, const Architecture& arch) {
  return tile.warps_n * tile.warps_k == 8 && tile.stages <= 4 && tile.split_k <= arch.max_split_k &&
         tile.m <= problem.most_tokens && tile.m >= std::min(problem.most_tokens, 16);
}

// Fields that follow from the others may be set freely. The rest select among the candidates.
bool obey(MmaTile& tile, const MatmulProblem& problem, const TileOverrides& overrides) {
  const MmaTile forced = overridden(tile, overrides);
  if (forced.blocks_n <= problem.n && std::int64_t{forced.blocks_n} * tile.n >= problem.n) {
    tile.blocks_n = forced.blocks_n;
  }
  if (forced.prefetch_k >= 0 && forced.prefetch_k % kPieceK == 0)
    tile.prefetch_k = forced.prefetch_k;
  if (forced.lead_steps > 0) tile.lead_steps = forced.lead_steps;
  return std::ranges::all_of(fields_of(tile), [&](const auto& field) {
    return tile.*field.member == forced.*field.member;
  });
}

std::vector<MmaTile> list_candidates(const MatmulProblem& problem, const Architecture& arch,
                                     const TileOverrides& overrides) {
  std::vector<MmaTile> candidates;
  const auto consider = [&](MmaTile tile) {
    if (overrides.empty() && !is_usual(tile, problem, arch)) return;
    complete(tile, problem, arch);
    if (is_legal(tile, problem, arch) && obey(tile, problem, overrides)) candidates.push_back(tile);
  };
  for (MmaTile tile : list_stage_shapes()) {
    for (tile.m = 4; tile.m <= 64; tile.m *= 2) {
      for (tile.split_k = 1; tile.split_k <= 4; tile.split_k *= 2) {
        for (tile.stages = 2; tile.stages <= kMaxStages; ++tile.stages) consider(tile);
      }
    }
  }
  return candidates;
}

}  // namespace

TileChoice choose_mma_tile(const MatmulProblem& problem, const Architecture& arch,
                           const TileOverrides& overrides) {
  const std::vector<MmaTile> candidates = list_candidates(problem, arch, overrides);
  if (candidates.empty()) {
    fail("no mma tile for N = {}, K = {} on {} has the forced fields {}", problem.n, problem.k,
         arch.name, overrides);
  }
  const MmaTile best = std::ranges::min(candidates, {}, [&](const MmaTile& tile) {
    return std::pair(!is_usual(tile, problem, arch), modelled_clocks(tile, problem, arch));
  });
  return {best, fmt::format("the lowest modelled time of {} legal tiles{}: {:.0f} clocks on {} SMs",
                            candidates.size(), overrides.empty() ? "" : " with the forced fields",
                            modelled_clocks(best, problem, arch), arch.sm_count)};
}

}  // namespace qfuse::plan
