#include "plan/matmul_tiles.hpp"

#include <algorithm>
#include <numeric>

#include "plan/large_tiles.hpp"
#include "plan/mma_tiles.hpp"

namespace qfuse::plan {
namespace {

struct StrategyInfo {
  Strategy strategy;
  std::string_view name;
};

constexpr std::array<StrategyInfo, 5> kStrategies{{{Strategy::Simt, "simt"},
                                                   {Strategy::Mma, "mma"},
                                                   {Strategy::MmaLarge, "mma-large"},
                                                   {Strategy::Wgmma, "wgmma"},
                                                   {Strategy::Dequantize, "dequantize"}}};

std::optional<std::string> why_not_tensor_cores(const MatmulProblem& problem) {
  if (problem.activation == DType::F32) return "tensor cores take bf16 or f16 activations, not f32";
  if (!problem.format && problem.weight_dtype != problem.activation) {
    return fmt::format("tensor cores cannot multiply {} by {}", name_of(problem.activation),
                       name_of(problem.weight_dtype));
  }
  // Rows are copied in pieces of 16 bytes.
  const int multiple = std::max(device::kLeastSpanK, 128 / problem.weight_bits());
  if (problem.k % multiple != 0) {
    return fmt::format("the tensor-core kernel needs K to be a multiple of {}, not {}", multiple,
                       problem.k);
  }
  return {};
}

TileChoice simt_tile(const MatmulProblem& problem, const Architecture& arch, std::string why,
                     const TileOverrides& forced) {
  // A warp's rows share its loads of x, and its tokens the decoding. But an SM needs enough warps
  // to hide their latency.
  constexpr int kWarps = 4;
  constexpr int kWarpsPerSm = 7;
  const int usual_tokens = device::ceil_div(problem.most_tokens, std::max(problem.groups, 1));
  int tokens = std::min(device::next_power_of_two(usual_tokens), 16);
  int rows = tokens > 4 ? 4 : 2;
  const auto has_few_warps = [&] {
    return std::int64_t{problem.n} / rows * (problem.most_tokens / tokens) <
           std::int64_t{kWarpsPerSm} * arch.sm_count;
  };
  while (tokens > 4 && has_few_warps()) tokens /= 2;
  while (rows > 1 && has_few_warps()) rows /= 2;
  SimtTile tile = overridden(SimtTile{tokens, kWarps * rows, rows}, forced);
  if (!forced.contains("warp_rows") && tile.n > 0) tile.warp_rows = std::gcd(tile.n, rows);
  if (!forced.contains("n")) tile.n = kWarps * std::clamp(tile.warp_rows, 1, 8);
  if (tile.m < 1 || tile.m > 32 || tile.n < 1 || tile.n > 32 || tile.warp_rows < 1 ||
      tile.warp_rows > 8 || tile.n % tile.warp_rows != 0) {
    fail(
        "the simt tile m = {}, n = {}, warp_rows = {} is not allowed; m and n go from 1 to 32, and "
        "warp_rows divides n and is at most 8",
        tile.m, tile.n, tile.warp_rows);
  }
  return {tile, std::move(why)};
}

std::optional<std::string> obstacle_to(Strategy strategy, const MatmulProblem& problem,
                                       const Architecture& arch) {
  if (strategy == Strategy::Mma && problem.groups > 0) return "it does not take groups";
  if (strategy == Strategy::Wgmma && !arch.has_wgmma()) {
    return fmt::format("it needs sm_90a, not {}", arch.name);
  }
  return why_not_tensor_cores(problem);
}

template <class Tile>
bool has_fields(const TileOverrides& forced) {
  const auto fields = fields_of(Tile{});
  return std::ranges::all_of(forced, [&](const auto& field) {
    return std::ranges::find(fields, field.first, &TileField<Tile>::name) != fields.end();
  });
}

// Decided for one matrix, so that a pair sums as that would.
bool is_mma_faster(MatmulProblem problem, const Architecture& arch) {
  constexpr double kOverestimate = 1.13;  // of its model, past the 32 tokens that it was fitted to
  problem.matrices = 1;
  return problem.most_tokens <= kMostUsualMmaTokens &&
         choose_mma_tile(problem, arch, {}).clocks <
             kOverestimate * choose_large_tile(problem, arch, arch.has_wgmma(), {}).clocks;
}

// Forced fields choose the kernel that takes them, at any M.
bool takes_mma(const MatmulProblem& problem, const Architecture& arch,
               const TileOverrides& forced) {
  if (problem.groups > 0) return false;
  if (!forced.empty()) {
    const bool is_narrow = !forced.contains("m") || forced.at("m") <= kMostMmaTokens;
    if (is_narrow && has_fields<MmaTile>(forced)) return true;
    if (has_fields<LargeTile>(forced)) return false;
  }
  return problem.most_tokens <= kMostFewTokens || is_mma_faster(problem, arch);
}

Strategy usual_strategy(const MatmulProblem& problem, const Architecture& arch,
                        const TileOverrides& forced) {
  if (takes_mma(problem, arch, forced)) return Strategy::Mma;
  return arch.has_wgmma() ? Strategy::Wgmma : Strategy::MmaLarge;
}

}  // namespace

std::string_view name_of(Strategy strategy) {
  return kStrategies.at(static_cast<std::size_t>(strategy)).name;
}

std::optional<Strategy> forced_strategy(const CompileOptions& options) {
  if (options.matmul_strategy.empty()) return {};
  return row_named(kStrategies, options.matmul_strategy, "matmul strategy").strategy;
}

std::string_view strategy_name(const Tile& tile) {
  if (const auto* const large = std::get_if<LargeTile>(&tile)) {
    return name_of(large->wgmma != 0 ? Strategy::Wgmma : Strategy::MmaLarge);
  }
  if (std::holds_alternative<RowwiseTile>(tile)) return "rowwise";
  return name_of(std::holds_alternative<MmaTile>(tile) ? Strategy::Mma : Strategy::Simt);
}

TileChoice choose_matmul_tile(const MatmulProblem& problem, const Architecture& arch,
                              const CompileOptions& options) {
  const TileOverrides& fields = options.matmul_tile;
  std::optional<Strategy> forced = forced_strategy(options);
  if (forced == Strategy::Dequantize) forced.reset();  // the weights are floats by now
  if (forced == Strategy::Simt) return simt_tile(problem, arch, "forced", fields);
  if (forced) {
    if (const std::optional<std::string> obstacle = obstacle_to(*forced, problem, arch)) {
      fail("matmul: the strategy {} cannot be forced: {}", name_of(*forced), *obstacle);
    }
  } else if (const std::optional<std::string> obstacle = why_not_tensor_cores(problem)) {
    // On an H100, simt otherwise wins only up to about 256 x 256, and there by at most 0.3 us.
    return simt_tile(problem, arch, *obstacle, fields);
  }
  const Strategy strategy = forced ? *forced : usual_strategy(problem, arch, fields);
  if (strategy == Strategy::Mma) return choose_mma_tile(problem, arch, fields);
  return choose_large_tile(problem, arch, strategy == Strategy::Wgmma, fields);
}

}  // namespace qfuse::plan
