#include "plan/matmul_tiles.hpp"

#include <algorithm>
#include <cmath>

#include "plan/large_tiles.hpp"
#include "plan/mma_tiles.hpp"
#include "plan/simt_tiles.hpp"
#include "plan/tcgen05_tiles.hpp"

namespace qfuse::plan {
namespace {

template <class Tile>
bool has_fields(const TileOverrides& forced) {
  const auto fields = fields_of(Tile{});
  return std::ranges::all_of(forced, [&](const auto& field) {
    return std::ranges::find(fields, field.first, &TileField<Tile>::name) != fields.end();
  });
}

bool is_mma_faster(const MatmulProblem& problem, const Architecture& arch) {
  constexpr double kOverestimate = 1.13;  // of its model against the other
  const auto clocks = [&](Strategy strategy) {
    const Ranking tiles = ranked_tiles(strategy, problem, arch, {});
    return tiles.empty() ? HUGE_VAL : tiles[0].clocks;
  };
  return clocks(Strategy::Mma) < kOverestimate * clocks(strategy_for_many(arch));
}

struct Decision {
  Strategy strategy;
  std::string reason{};  // if it is not the models'
};

std::optional<Decision> by_inherited_rule(const MatmulProblem& problem, const Architecture& arch) {
  constexpr int kTileRows = 64;
  const int tiles = device::ceil_div(problem.n, kTileRows);
  const double share = arch.crossover.wide_share;
  if (share == 0 || tiles <= share * arch.sm_count) return {};
  return Decision{
      problem.most_tokens <= kMostFewTokens ? Strategy::Mma : strategy_for_many(arch),
      fmt::format("inherited: {} N tiles of {} exceed {} of a wave of {} SMs, where a B300 ran "
                  "bitsandbytes' fused kernel best up to M = {}; the tile has ",
                  tiles, kTileRows, share, arch.sm_count, kMostFewTokens)};
}

Decision usual_strategy(const MatmulProblem& problem, const Architecture& arch,
                        const TileOverrides& forced) {
  // On an H100, simt otherwise wins only up to about 256 x 256, and there by at most 0.3 us.
  if (const std::optional<std::string> obstacle = why_not_tensor_cores(problem)) {
    return {Strategy::Simt, "modelled: " + *obstacle};
  }
  const Strategy for_many = strategy_for_many(arch);
  if (problem.groups > 0) return {for_many};
  // Forced fields choose the kernel that takes them, at any M.
  if (!forced.empty()) {
    const bool is_narrow = !forced.contains("m") || forced.at("m") <= kMostMmaTokens;
    if (is_narrow && has_fields<MmaTile>(forced)) return {Strategy::Mma};
    if (has_fields<LargeTile>(forced)) return {for_many};
  }
  if (problem.most_tokens > arch.crossover.most_tokens) return {for_many};
  if (const std::optional<Decision> decision = by_inherited_rule(problem, arch)) return *decision;
  const bool is_sure = problem.most_tokens <= arch.crossover.sure_tokens;
  return {is_sure || is_mma_faster(problem, arch) ? Strategy::Mma : for_many};
}

// Where the fp32 cores are the usual choice for few tokens, forced fields are theirs at any M.
std::optional<Strategy> asked_strategy(const Request& request, const MatmulProblem& problem) {
  if (request.strategy.empty() && !request.tile.empty() && why_not_tensor_cores(problem))
    return Strategy::Simt;
  return strategy_named(request.strategy);
}

// A request, and the problem that it leaves for the kernel.
class Chooser {
 public:
  Chooser(const MatmulProblem& problem, const Architecture& arch, Request request)
      : arch_(arch),
        request_(std::move(request)),
        asked_(asked_strategy(request_, problem)),
        decoded_(decoded_for(asked_, problem)),
        problem_(after_decoding(problem.with_matrices(1), decoded_)) {}

  Decoded decoded() const { return decoded_; }

  TileChoice for_one() const { return best(decision(), problem_, request_.tile); }

  // Fusing must not change a result, so a pair sums in the order that one matrix would alone.
  TileChoice for_pair(TileOverrides fields) const {
    const Decision decided = decision();
    for (const auto& [name, value] : order_of(best(decided, problem_, request_.tile).tile)) {
      if (fields.emplace(name, value).first->second != value) {
        fail("one matrix alone has {} = {}, and a pair must sum as that does", name, value);
      }
    }
    return best(decided, problem_.with_matrices(2), fields);
  }

 private:
  Decision decision() const {
    if (!asked_ || asked_ == Strategy::Dequantize) {
      return usual_strategy(problem_, arch_, request_.tile);
    }
    if (const std::optional<std::string> obstacle = obstacle_to(*asked_, problem_, arch_)) {
      fail("matmul: the strategy {} cannot be forced: {}", name_of(*asked_), *obstacle);
    }
    return {*asked_, asked_ == Strategy::Simt ? "forced" : "forced: the tile has "};
  }

  TileChoice best(Decision decision, const MatmulProblem& problem,
                  const TileOverrides& fields) const {
    const Ranking tiles = ranked_tiles(decision.strategy, problem, arch_, fields);
    if (tiles.empty()) {
      fail("no {} tile for N = {}, K = {} on {} has the forced fields {}",
           name_of(decision.strategy), problem.n, problem.k, arch_.name, fields);
    }
    if (decision.strategy == Strategy::Simt) return {tiles[0].tile, std::move(decision.reason)};
    return {tiles[0].tile,
            fmt::format("{}the lowest estimate of {} legal tiles{}, {:.0f} clocks on {} SMs",
                        decision.reason.empty() ? "modelled: " : decision.reason, tiles.size(),
                        request_.tile.empty() ? "" : " with the forced fields", tiles[0].clocks,
                        arch_.sm_count)};
  }

  const Architecture& arch_;
  Request request_;
  std::optional<Strategy> asked_;
  Decoded decoded_;
  MatmulProblem problem_;
};

std::optional<Request> forced_request(const CompileOptions& options) {
  if (options.matmul_strategy.empty() && options.matmul_tile.empty()) return {};
  return Request{options.matmul_strategy, options.matmul_tile};
}

// The tuning of one matrix, if it is allowed and has a legal tile.
const Tuned* usable_tuning(const MatmulProblem& problem, const Target& target) {
  if (forced_request(target.options)) return nullptr;
  const Tuned* const tuned = target.tuning.find(
      describe(problem.with_matrices(1)),
      [&](const Request& request) { Chooser(problem, target.arch, request).for_one(); });
  const bool is_native = tuned != nullptr && tuned->request.strategy == name_of(Strategy::Tcgen05);
  return is_native && !target.options.native_instructions ? nullptr : tuned;
}

Chooser chooser_for(const MatmulProblem& problem, const Target& target, const Tuned* tuned) {
  return {problem, target.arch,
          tuned != nullptr ? tuned->request : forced_request(target.options).value_or(Request{})};
}

}  // namespace

Ranking ranked_tiles(Strategy strategy, const MatmulProblem& problem, const Architecture& arch,
                     const TileOverrides& forced) {
  switch (strategy) {
    case Strategy::Simt: return {{simt_tile(problem, arch, forced), 0}};
    case Strategy::Mma: return ranked_mma_tiles(problem, arch, forced);
    case Strategy::Tcgen05: return ranked_tcgen05_tiles(problem, arch, forced);
    default: return ranked_large_tiles(problem, arch, strategy == Strategy::Wgmma, forced);
  }
}

TileOverrides order_of(const Tile& tile) {
  if (const auto* const mma = std::get_if<MmaTile>(&tile)) {
    return {{"k", mma->k}, {"warps_k", mma->warps_k}, {"split_k", mma->split_k}};
  }
  if (const auto* const large = std::get_if<LargeTile>(&tile)) {
    if (large->split_k == 1) return {{"split_k", 1}};
    return {{"split_k", large->split_k}, {"step_k", large->step_k}};
  }
  if (const auto* const tcgen05 = std::get_if<Tcgen05Tile>(&tile)) {
    return {{"mma_k", tcgen05->mma_k}};
  }
  return {};
}

Decoded decoded_operands(const MatmulProblem& problem, const Target& target) {
  return chooser_for(problem, target, usable_tuning(problem, target)).decoded();
}

TileChoice choose_matmul_tile(const MatmulProblem& problem, const Target& target) {
  const Tuned* const one = usable_tuning(problem, target);
  const Chooser chooser = chooser_for(problem, target, one);
  if (problem.matrices == 1) {
    return one == nullptr ? chooser.for_one() : TileChoice{chooser.for_one().tile, one->why()};
  }
  if (forced_request(target.options)) return chooser.for_pair(target.options.matmul_tile);
  const Tuned* const pair = target.tuning.find(
      describe(problem), [&](const Request& request) { chooser.for_pair(request.tile); });
  if (pair != nullptr) return {chooser.for_pair(pair->request.tile).tile, pair->why()};
  TileChoice choice = chooser.for_pair({});
  if (one != nullptr) choice.why = one->why() + ", for one matrix of this pair";
  return choice;
}

}  // namespace qfuse::plan
