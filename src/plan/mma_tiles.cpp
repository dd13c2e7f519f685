#include "plan/mma_tiles.hpp"

#include <algorithm>
#include <cmath>

#include "plan/mma_cost.hpp"
#include "plan/mma_rules.hpp"

namespace qfuse::plan {
namespace {

using device::ceil_div;
using device::kMmaRows;

constexpr int kWarps = 8;
constexpr int kLeastPanelK = 1024;
constexpr int kMostPanelK = 4096;
constexpr int kMostPanelSteps = 64;

// Each block of a cluster finishes a multiple of four rows.
int least_height(const MmaTile& tile) { return std::max(kMmaRows, 4 * tile.split_k); }

class Lister : TileLister<MmaTile> {
 public:
  using TileLister::TileLister;

  std::vector<MmaTile> list() {
    vary(&MmaTile::m, 4, kMostMmaTokens, [&](MmaTile) {
      return Values{problem_.most_tokens <= arch_.mma_tokens ? problem_.most_tokens
                                                             : kMostFewTokens};
    });
    vary(&MmaTile::warps_n, 1, 16, [](MmaTile) { return Values{1, 2, 4}; });
    vary(&MmaTile::warps_k, 1, 16,
         [](MmaTile tile) { return Values{std::max(kWarps / tile.warps_n, 1)}; });
    vary(&MmaTile::k, 1, 4096, [](MmaTile tile) {
      return Values{64 * tile.warps_k, 128 * tile.warps_k, 256 * tile.warps_k};
    });
    for (MmaTile& tile : tiles_) tile.weights = weights_of(problem_, tile.k);
    std::erase_if(tiles_, [&](MmaTile tile) { return !allows_depth(tile, problem_); });
    vary(&MmaTile::scale_k, 1, 64, [&](MmaTile tile) {
      return Values{allows_span(tile, problem_, run_k(problem_)) ? run_k(problem_)
                                                                 : device::kLeastSpanK};
    });
    vary(&MmaTile::tma, 0, 1, [&](MmaTile) { return Values{allows_tma(problem_, arch_) ? 1 : 0}; });
    vary(&MmaTile::split_k, 1, 8, [](MmaTile) { return Values{1, 2, 4, 8}; });
    vary(&MmaTile::n, kMmaRows, kMostMmaRows, [&](MmaTile tile) { return heights(tile); });
    vary(&MmaTile::blocks_n, 1, kUnlimited, [&](MmaTile tile) { return Values{row_blocks(tile)}; });
    vary(&MmaTile::prefetch_k, 0, kUnlimited,
         [&](MmaTile tile) { return Values{prefetch_k(tile)}; });
    vary(&MmaTile::blocks_per_sm, 1, 2, [](MmaTile) { return Values{1, 2}; });
    vary(&MmaTile::panel_steps, 1, kMostPanelSteps,
         [&](MmaTile tile) { return panel_steps(tile); });
    vary(&MmaTile::stages, 2, 16, [&](MmaTile tile) { return stages(tile); });
    std::erase_if(tiles_, [&](MmaTile tile) { return !is_legal(tile, problem_, arch_); });
    return std::move(tiles_);
  }

 private:
  // Whole waves of blocks share the rows evenly, so that no SM has more to read than another.
  // With many tokens there are too many waves for that to matter.
  int row_blocks(const MmaTile& tile) const {
    const int least = ceil_div(problem_.n, tile.n);
    if (problem_.most_tokens > kMostMmaTokens) return least;
    const int wave =
        usable_sms(tile.split_k, arch_) / tile.split_k / ceil_div(problem_.most_tokens, tile.m);
    return std::min(device::round_up(least, std::max(wave, 1)), problem_.n);
  }

  // Those that need fewer blocks than any lower one.
  Values heights(MmaTile tile) const {
    const int unit = least_height(tile);
    Values values;
    int fewest_blocks = kUnlimited + 1;
    for (tile.n = device::round_up(tile.warps_n * kMmaRows / problem_.matrices, unit);
         tile.n <= kMostMmaRows; tile.n += unit) {
      if (row_blocks(tile) < fewest_blocks) values.push_back(tile.n);
      fewest_blocks = row_blocks(tile);
    }
    return values;
  }

  // The more there is to prefetch, the later the first stage arrives.
  int prefetch_k(const MmaTile& tile) const {
    if (tile.tma == 0) return 0;
    const double stage = tile.stage_weight_bytes();
    const double bytes = std::clamp<double>(stage * tile.steps(problem_.k) / 8,
                                            arch_.prefetch_bytes / 2.0, arch_.prefetch_bytes);
    return std::max(1, static_cast<int>(std::lround(bytes / stage))) * tile.k;
  }

  Values panel_steps(const MmaTile& tile) const {
    const int steps = std::min(tile.steps(problem_.k), kMostPanelSteps);
    Values values;
    for (int depth = kLeastPanelK;
         values.empty() || (values.back() < steps && depth <= kMostPanelK); depth *= 2) {
      values.push_back(std::clamp(depth / tile.k, 1, steps));
    }
    return values;
  }

  Values stages(const MmaTile& tile) const {
    Values values{2};
    while (values.back() < std::min(tile.steps(problem_.k), arch_.mma_stages)) {
      values.push_back(values.back() + 1);
    }
    return values;
  }
};

// While one block takes all tokens, a further wave never won by more than noise on an H100.
int waves_to_avoid(const MmaTile& tile, const MatmulProblem& problem, const Architecture& arch) {
  if (problem.most_tokens > tile.m) return 0;
  return ceil_div(tile.blocks_n, std::max(usable_sms(tile.split_k, arch) / tile.split_k, 1));
}

// Whether the smallest tile for a pair that sums in this tile's order fits an SM.
bool has_room_for_pair(MmaTile tile, const MatmulProblem& problem, const Architecture& arch) {
  tile.weights.count = 2;
  tile.n = least_height(tile);
  tile.stages = 2;
  tile.panel_steps = ceil_div(kLeastPanelK, tile.k);
  return tile.shared_bytes(problem.k) <= arch.shared_bytes_each(1);
}

}  // namespace

Ranking ranked_mma_tiles(const MatmulProblem& problem, const Architecture& arch,
                         const TileOverrides& forced) {
  constexpr int kSpills = 1 << 28;
  constexpr int kCannotPair = 2 * kSpills;
  return ranking_of(Lister(problem, arch, forced).list(), [&](const MmaTile& tile) {
    return RankedTile{tile, modelled_clocks(tile, problem, arch),
                      (has_room_for_pair(tile, problem, arch) ? 0 : kCannotPair) +
                          (fits_registers(tile, arch) ? 0 : kSpills) +
                          waves_to_avoid(tile, problem, arch)};
  });
}

}  // namespace qfuse::plan
