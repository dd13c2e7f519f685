#include "plan/matmul_tiles.hpp"

#include <algorithm>
#include <optional>

#include "formats/formats.hpp"
#include "plan/mma_tiles.hpp"

namespace qfuse::plan {
namespace {

std::optional<std::string> why_not_mma(const MatmulProblem& problem) {
  if (problem.activation == DType::F32) return "tensor cores take bf16 or f16 activations, not f32";
  if (info(problem.format).family != Family::Absmax || problem.format.nested) {
    return fmt::format("the tensor-core kernel takes nf4 or fp4 with plain scales, not {}",
                       describe(problem.format));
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

}  // namespace

TileChoice choose_matmul_tile(const MatmulProblem& problem, const Architecture& arch,
                              const CompileOptions& options) {
  const std::string& strategy = options.matmul_strategy;
  if (strategy == "simt") return simt_tile(problem, "forced", options.matmul_tile);
  if (!strategy.empty() && strategy != "mma") {
    fail("unknown matmul strategy '{}'; allowed: mma, simt", strategy);
  }
  const std::optional<std::string> obstacle = why_not_mma(problem);
  if (!obstacle) return choose_mma_tile(problem, arch, options.matmul_tile);
  if (strategy == "mma") fail("matmul: the strategy mma cannot be forced: {}", *obstacle);
  return simt_tile(problem, *obstacle, options.matmul_tile);
}

}  // namespace qfuse::plan
