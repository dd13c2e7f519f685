#include "tune/candidates.hpp"

#include <set>

#include "plan/mma_tiles.hpp"
#include "plan/plan.hpp"
#include "plan/rowwise_tiles.hpp"

namespace qfuse::tune {
namespace {

using plan::MatmulProblem;
using plan::Request;
using plan::Strategy;
using Requests = std::vector<Request>;

constexpr int kMostSimtTokens = 8;
constexpr int kLeastTokensToDecodeFirst = 128;

// These only tune the pipeline. The other fields give a tile its shape.
constexpr std::array kPipelineFields{"stages",     "weight_stages", "panel_steps",
                                     "prefetch_k", "multicast",     "step_k"};

Request request_for(const plan::Tile& tile) {
  return {std::string(strategy_name(tile)), all_fields(tile)};
}

void add_if_new(std::vector<Candidate>& candidates, Request request, const Request& planned) {
  if (std::ranges::find(candidates, planned, &Candidate::planned) == candidates.end()) {
    candidates.push_back({std::move(request), planned});
  }
}

Requests interleaved(const std::vector<Requests>& lists) {
  Requests all;
  for (std::size_t i = 0;
       std::ranges::any_of(lists, [&](const Requests& list) { return i < list.size(); }); ++i) {
    for (const Requests& list : lists) {
      if (i < list.size()) all.push_back(list[i]);
    }
  }
  return all;
}

// The best tile of each shape.
Requests shapes_of(const plan::Ranking& ranking, std::size_t most) {
  Requests requests;
  std::set<TileOverrides> shapes;
  for (const plan::RankedTile& ranked : ranking) {
    TileOverrides shape = all_fields(ranked.tile);
    for (const char* const field : kPipelineFields) shape.erase(field);
    if (shapes.insert(shape).second) requests.push_back(request_for(ranked.tile));
    if (requests.size() == most) break;
  }
  return requests;
}

// With one field changed. Not all of them are legal.
Requests neighbours_of(const Request& center) {
  Requests requests;
  for (const bool raises : {true, false}) {
    for (const std::string_view field : kPipelineFields) {
      if (!center.tile.contains(field)) continue;
      int& value = requests.emplace_back(center).tile.find(field)->second;
      value = field.ends_with("stages") ? value + (raises ? 1 : -1)
              : raises                  ? 2 * value
                                        : value / 2;
    }
  }
  return requests;
}

std::vector<Strategy> strategies_for(const MatmulProblem& problem, const plan::Target& target) {
  const int tokens = problem.most_tokens;
  std::vector<Strategy> strategies;
  const bool repays_decoding =
      !problem.format || tokens >= kLeastTokensToDecodeFirst * std::max(problem.groups, 1);
  if (target.options.native_instructions && (problem.is_block_scaled() || repays_decoding)) {
    strategies.push_back(Strategy::Tcgen05);
  }
  if (tokens <= kMostSimtTokens) strategies.push_back(Strategy::Simt);
  if (tokens <= plan::kMostMmaTokens) strategies.push_back(Strategy::Mma);
  strategies.push_back(strategy_for_many(target.arch));
  return strategies;
}

Requests requests_for(Strategy strategy, const MatmulProblem& problem,
                      const plan::Architecture& arch, const TileOverrides& fixed,
                      std::size_t most) {
  if (obstacle_to(strategy, problem, arch)) return {};
  Requests shapes = shapes_of(ranked_tiles(strategy, problem, arch, fixed), most);
  if (strategy != Strategy::Simt) return shapes;
  Requests requests;
  for (const int rows : {1, 2, 4}) {
    requests.push_back(
        request_for(ranked_tiles(strategy, problem, arch, {{"warp_rows", rows}})[0].tile));
  }
  return interleaved({shapes, requests});
}

Requests matmul_requests(const MatmulProblem& problem, const plan::Target& target,
                         const plan::Tile& usual, std::size_t most) {
  constexpr std::size_t kOfOtherStrategies = 4;
  const plan::Architecture& arch = target.arch;
  const Strategy own = strategy_of(usual);
  const bool is_pair = problem.matrices > 1;
  std::vector<Requests> lists{
      requests_for(own, after_decoding(problem, decoded_operands(problem, target)), arch,
                   is_pair ? order_of(usual) : TileOverrides{}, most),
      neighbours_of(request_for(usual))};
  if (is_pair) return interleaved(lists);
  for (const Strategy other : strategies_for(problem, target)) {
    if (other == own) continue;
    lists.push_back(requests_for(other, after_decoding(problem, decoded_for(other, problem)), arch,
                                 {}, other == Strategy::Tcgen05 ? most : kOfOtherStrategies));
  }
  if (problem.format && problem.groups == 0 && own != Strategy::Simt &&
      problem.most_tokens >= 8 * kLeastTokensToDecodeFirst) {
    lists.push_back({{std::string(name_of(Strategy::Dequantize))}});
  }
  return interleaved(lists);
}

// Nothing if the request is illegal, or if a pair of such matrices could not sum in its order.
std::optional<Request> planned_with(const Request& request, const MatmulProblem& problem,
                                    const plan::Target& target, const plan::Tile& usual) {
  const bool is_pair = problem.matrices > 1;
  const Strategy asked = plan::strategy_named(request.strategy).value();
  const Strategy strategy = asked == Strategy::Dequantize ? strategy_of(usual) : asked;
  const MatmulProblem decoded = after_decoding(
      problem, is_pair ? decoded_operands(problem, target) : decoded_for(asked, problem));
  const plan::Ranking tiles = ranked_tiles(strategy, decoded, target.arch, request.tile);
  if (tiles.empty()) return {};
  const TileOverrides order = order_of(tiles[0].tile);
  if (is_pair ? order != order_of(usual)
              : ranked_tiles(strategy, decoded.with_matrices(2), target.arch, order).empty()) {
    return {};
  }
  return Request{request.strategy, all_fields(tiles[0].tile)};
}

}  // namespace

std::vector<Candidate> matmul_candidates(const MatmulProblem& problem, const plan::Target& target,
                                         std::size_t most) {
  const plan::Tile usual = choose_matmul_tile(problem, target).tile;
  std::vector<Candidate> candidates{{{}, request_for(usual)}};
  for (const Request& request : matmul_requests(problem, target, usual, most)) {
    if (candidates.size() == most) break;
    if (const std::optional<Request> planned = planned_with(request, problem, target, usual)) {
      add_if_new(candidates, *planned, *planned);
    }
  }
  return candidates;
}

std::vector<Candidate> rowwise_candidates(const ir::Graph& graph, const plan::Segment& segment,
                                          bool small, const plan::Architecture& arch,
                                          std::size_t most) {
  std::vector<TileOverrides> changes{{}};
  for (const int warps : {1, 4, 8, 2, 16}) changes.push_back({{"warps", warps}});
  for (const int passes : {1, 2, 4, 8}) changes.push_back({{"m", passes}});
  for (const int chunk : {8, 16, 32}) changes.push_back({{"k", chunk}});
  for (const int warps : {4, 8}) {
    for (const int passes : {1, 2, 4}) changes.push_back({{"warps", warps}, {"m", passes}});
  }
  std::vector<Candidate> candidates;
  for (const TileOverrides& change : changes) {
    if (candidates.size() == most) break;
    try {
      add_if_new(candidates, {"", change},
                 request_for(fit_rowwise_tile(graph, segment, small, arch, change).tile));
    } catch (const Error&) {
      // The format or the rows rule that tile out.
    }
  }
  return candidates;
}

}  // namespace qfuse::tune
