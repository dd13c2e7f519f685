#include "plan/simt_tiles.hpp"

#include <algorithm>
#include <numeric>

namespace qfuse::plan {

SimtTile simt_tile(const MatmulProblem& problem, const Architecture& arch,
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
  return tile;
}

}  // namespace qfuse::plan
