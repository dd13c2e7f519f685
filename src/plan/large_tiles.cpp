#include "plan/large_tiles.hpp"

#include "plan/large_cost.hpp"
#include "plan/mma_rules.hpp"

namespace qfuse::plan {
namespace {

using device::ceil_div;
using device::kLineK;
using device::kMmaTokens;

constexpr int kMostTokens = 256;
constexpr int kMostStages = 16;
constexpr int kPanelK = 1024;
constexpr int kMostPanelSteps = 32;

class Lister : TileLister<LargeTile> {
 public:
  using TileLister::TileLister;

  std::vector<LargeTile> list(bool wgmma) {
    const bool has_clusters = arch_.has_clusters();
    tiles_[0].wgmma = wgmma ? 1 : 0;
    const int most_cluster = has_clusters ? 8 : 1;
    vary(&LargeTile::tma, tiles_[0].wgmma, has_clusters ? 1 : 0,
         [&](LargeTile) { return Values{has_clusters ? 1 : 0}; });
    for (LargeTile& tile : tiles_) tile.weights = weights_of(problem_, least_step());
    vary(&LargeTile::m, kMmaTokens, kMostTokens, [&](LargeTile) { return widths(); });
    vary(&LargeTile::warpgroups, 1, 4, [](LargeTile) { return Values{1, 2, 3, 4}; });
    vary(&LargeTile::n, 1, kMostMmaRows, [](LargeTile tile) {
      return Values{tile.tile_rows(), 2 * tile.tile_rows()};
    });
    vary(&LargeTile::blocks_per_sm, 1, 2, [](LargeTile tile) {
      return tile.warpgroups == 1 ? Values{1, 2} : Values{1};
    });
    std::erase_if(tiles_, [](LargeTile tile) { return !has_legal_shape(tile); });
    vary(&LargeTile::k, kLineK, 4 * kLineK,
         [&](LargeTile tile) { return Values{stage_depth(tile)}; });
    vary(&LargeTile::step_k, least_step(), kPanelK,
         [&](LargeTile tile) { return Values{step_depth(tile)}; });
    std::erase_if(tiles_, [](LargeTile tile) {
      return !is_power_of_two(tile.k) || !is_power_of_two(tile.step_k) || tile.k > tile.step_k;
    });
    for (LargeTile& tile : tiles_) tile.weights = weights_of(problem_, tile.step_k);
    vary(&LargeTile::split_k, 1, most_cluster, [](LargeTile) { return Values{1, 2, 3, 4, 6, 8}; });
    vary(&LargeTile::multicast, 1, std::min(most_cluster, 4),
         [&](LargeTile tile) { return Values{should_multicast(tile) ? 2 : 1}; });
    vary(&LargeTile::prefetch_k, 0, kUnlimited, [&](LargeTile tile) {
      return Values{tile.tma * ceil_div(arch_.prefetch_bytes, tile.weight_stage_bytes()) *
                    tile.step_k};
    });
    vary(&LargeTile::panel_steps, 1, kMostPanelSteps, [](LargeTile tile) {
      return Values{kPanelK / tile.step_k, ceil_div(kPanelK / 2, tile.step_k), 1};
    });
    vary(&LargeTile::weight_stages, 2, kMostStages, [&](LargeTile tile) {
      const bool waits_for_memory = tile.m <= 96 && tile.step_k == least_step();
      return waits_for_memory ? Values{3, 2} : Values{2};
    });
    vary(&LargeTile::stages, 2, kMostStages, [&](LargeTile tile) { return Values{stages(tile)}; });
    std::erase_if(tiles_, [&](LargeTile tile) { return !is_legal(tile); });
    return std::move(tiles_);
  }

 private:
  // ptxas checks each instruction against the registers that the block starts with.
  static bool has_legal_shape(const LargeTile& tile) {
    return tile.m % kMmaTokens == 0 && tile.n % tile.tile_rows() == 0 &&
           tile.least_registers() <= tile.registers() && tile.m / 2 + 32 <= tile.even_registers();
  }

  bool is_legal(const LargeTile& tile) const {
    const std::int64_t last_k =
        std::int64_t{tile.split_k - 1} * tile.steps(problem_.k) * tile.step_k;
    const bool can_share =
        tile.tma != 0 && tile.split_k == 1 && tile.m % (tile.multicast * kMmaTokens) == 0;
    return last_k < problem_.k && (tile.multicast == 1 || can_share) &&
           (tile.prefetch_k == 0 || tile.tma != 0) && tile.shared_bytes(problem_.k) <= room(tile);
  }

  int room(const LargeTile& tile) const {
    return arch_.shared_bytes_each(tile.blocks_per_sm) - offset_table_bytes(problem_);
  }

  // Of a dense matmul, only those that need fewer patches than any narrower one.
  Values widths() const {
    Values values;
    for (int m = kMmaTokens; m <= kMostTokens; m += m < 48 ? kMmaTokens : 2 * kMmaTokens) {
      const auto patches = [&](int width) { return ceil_div(problem_.most_tokens, width); };
      if (problem_.groups > 0 || values.empty() || patches(m) < patches(values.back())) {
        values.push_back(m);
      }
    }
    return values;
  }

  // A stage of weights has whole lines, and an even number of batches.
  int least_step() const {
    return std::max(2 * kLineK, 8 * device::kLineBytes / problem_.weight_bits());
  }

  // Each stage of x costs a wait, so narrow ones are deeper.
  int stage_depth(const LargeTile& tile) const {
    const int depth = tile.m <= 32 ? 4 * kLineK : tile.m <= 96 ? 2 * kLineK : kLineK;
    const auto step = forced_.find("step_k");
    return step == forced_.end() ? depth : std::min(depth, step->second);
  }

  // Memory is faster for longer pieces of a row, but they delay a short matmul.
  int step_depth(const LargeTile& tile) const {
    const bool streams = tile.wgmma != 0 && tile.m <= 32 && problem_.groups > 0 &&
                         problem_.most_tokens >= 32 && problem_.k >= 2 * kPanelK;
    return std::max((streams ? 2 : 1) * least_step(), tile.k);
  }

  // It saves power, which is what limits a long matmul.
  bool should_multicast(const LargeTile& tile) const {
    return tile.wgmma != 0 && problem_.groups == 0 && problem_.most_tokens > 512 &&
           tile.split_k == 1 && tile.m % (2 * kMmaTokens) == 0 &&
           ceil_div(problem_.n, tile.n) % 2 == 0;
  }

  // As many as fit. Fewer than the least would not cover the latency of L2.
  int stages(LargeTile tile) const {
    const int least = tile.k > kLineK ? 2 : 3;
    tile.stages = arch_.large_stages - (tile.k > kLineK ? 1 : 0);
    while (tile.stages > least && tile.shared_bytes(problem_.k) > room(tile)) --tile.stages;
    return tile.stages;
  }
};

// Under mma.sync a thread also holds its part of x, which ptxas loads far ahead.
bool would_spill(const LargeTile& tile) {
  const int for_x = std::max(24, tile.m * 5 / 8);
  return tile.wgmma == 0 && tile.least_registers() + for_x > tile.registers();
}

}  // namespace

Ranking ranked_large_tiles(const MatmulProblem& problem, const Architecture& arch, bool wgmma,
                           const TileOverrides& forced) {
  return ranking_of(Lister(problem, arch, forced).list(wgmma), [&](const LargeTile& tile) {
    return RankedTile{tile, modelled_clocks(tile, problem, arch),
                      arch.spills_sooner && would_spill(tile) ? 1 : 0};
  });
}

bool needs_sm90(const LargeTile& tile) { return tile.tma != 0 || tile.cluster() > 1; }

int offset_table_bytes(const MatmulProblem& problem) {
  constexpr int kAlignment = 1024;  // of the dynamic shared memory that follows
  return problem.groups == 0 ? 0 : device::round_up(8 * problem.groups + 128, kAlignment);
}

}  // namespace qfuse::plan
