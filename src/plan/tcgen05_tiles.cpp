#include "plan/tcgen05_tiles.hpp"

#include "plan/cost.hpp"
#include "plan/large_tiles.hpp"

namespace qfuse::plan {
namespace {

using device::ceil_div;
using device::kAtomRows;
using device::kLineBytes;
using device::kLongMmaK;
using device::kLowBoxTokens;
using device::kTensorLanes;

constexpr int kMostTokens = 256;
constexpr int kMostStages = 12;

class Lister : TileLister<Tcgen05Tile> {
 public:
  using TileLister::TileLister;

  std::vector<Tcgen05Tile> list() {
    const int bits = problem_.weight_bits();
    const int stage_k = 8 * kLineBytes / bits;
    const int usual_k = 8 * device::kUsualMmaBytes / bits;
    const int longest_k = bits == 4 && arch_.has_long_fp4_mma() ? kLongMmaK : usual_k;
    tiles_[0].weights = {problem_.matrices, bits, problem_.format ? problem_.format->block : 0};
    vary(&Tcgen05Tile::n, kTensorLanes, kTensorLanes,
         [](Tcgen05Tile) { return Values{kTensorLanes}; });
    vary(&Tcgen05Tile::k, stage_k, stage_k, [&](Tcgen05Tile) { return Values{stage_k}; });
    vary(&Tcgen05Tile::mma_k, usual_k, longest_k, [&](Tcgen05Tile) {
      return problem_.k >= 3 * stage_k && longest_k > usual_k ? Values{usual_k, longest_k}
                                                              : Values{usual_k};
    });
    vary(&Tcgen05Tile::m, kLowBoxTokens, kMostTokens, [&](Tcgen05Tile) { return widths(); });
    vary(&Tcgen05Tile::accumulators, 1, 2, [](Tcgen05Tile) { return Values{2, 1}; });
    vary(&Tcgen05Tile::stages, 2, kMostStages,
         [&](Tcgen05Tile tile) { return Values{stages(tile)}; });
    std::erase_if(tiles_, [&](Tcgen05Tile tile) {
      return (tile.mma_k != usual_k && tile.mma_k != longest_k) || !allows_width(tile.m) ||
             !fits(tile);
    });
    return std::move(tiles_);
  }

 private:
  // A patch must begin with a band of x's scales, and each expert's are padded to one band.
  bool allows_width(int tokens) const {
    if (tokens % kLowBoxTokens != 0) return false;
    if (!problem_.format) return true;
    if (problem_.groups > 0) return tokens == kAtomRows;
    return tokens % kAtomRows == 0 || problem_.most_tokens <= tokens;
  }

  Values widths() const {
    Values values;
    for (const int tokens : {32, 64, 128, 192, 256}) {
      if (!allows_width(tokens)) continue;
      values.push_back(tokens);
      if (tokens >= problem_.most_tokens) break;
    }
    return values;
  }

  bool fits(const Tcgen05Tile& tile) const {
    return tile.tensor_columns() <= device::kTensorColumns &&
           tile.shared_bytes(problem_.k) <=
               arch_.shared_bytes_each(1) - offset_table_bytes(problem_);
  }

  int stages(Tcgen05Tile tile) const {
    tile.stages = kMostStages;
    while (tile.stages > 2 && !fits(tile)) --tile.stages;
    return tile.stages;
  }
};

// From the data sheets alone. It picks the tile of a forced strategy, and orders those to tune.
double estimated_clocks(const Tcgen05Tile& tile, const MatmulProblem& problem,
                        const Architecture& arch) {
  constexpr double kStagePerToken = 2;
  constexpr double kL2BytesPerClock = 108;
  constexpr double kLoadLatency = 1200;
  constexpr double kStorePerToken = 8;
  const double tokens = std::min<double>(tile.m, problem.most_tokens) * tile.weights.count;
  const double stage = soft_maximum({kStagePerToken * tokens, tile.stage_bytes() / kL2BytesPerClock,
                                     kLoadLatency / (tile.stages - 1)});
  const double rounds =
      std::ceil(token_blocks(problem, tile.m) * tile.row_blocks(problem.n) / arch.sm_count);
  return rounds * ceil_div(problem.k, tile.k) * stage +
         (tile.accumulators == 1 ? rounds : 1) * kStorePerToken * tokens;
}

}  // namespace

Ranking ranked_tcgen05_tiles(const MatmulProblem& problem, const Architecture& arch,
                             const TileOverrides& forced) {
  return ranking_of(Lister(problem, arch, forced).list(), [&](const Tcgen05Tile& tile) {
    // Only tuning can show that long instructions pay.
    return RankedTile{tile, estimated_clocks(tile, problem, arch), tile.mma_k == kLongMmaK ? 1 : 0};
  });
}

}  // namespace qfuse::plan
