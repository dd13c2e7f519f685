#include "plan/matmul_tiles.hpp"

#include <algorithm>
#include <numeric>

#include "plan/mma_tiles.hpp"

namespace qfuse::plan {
namespace {

std::optional<std::string> why_not_mma(const MatmulProblem& problem) {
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
  int tokens = std::min(problem.most_tokens, 16);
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

}  // namespace

TileChoice choose_matmul_tile(const MatmulProblem& problem, const Architecture& arch,
                              const CompileOptions& options) {
  const std::string& strategy = options.matmul_strategy;
  if (strategy == "simt") return simt_tile(problem, arch, "forced", options.matmul_tile);
  if (!strategy.empty() && strategy != "mma") {
    fail("unknown matmul strategy '{}'; allowed: mma, simt", strategy);
  }
  const std::optional<std::string> obstacle = why_not_mma(problem);
  // On an H100, simt wins only up to about 256 x 256, and there by at most 0.3 us.
  if (!obstacle) return choose_mma_tile(problem, arch, options.matmul_tile);
  if (strategy == "mma") fail("matmul: the strategy mma cannot be forced: {}", *obstacle);
  return simt_tile(problem, arch, *obstacle, options.matmul_tile);
}

}  // namespace qfuse::plan
