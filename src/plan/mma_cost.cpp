#include "plan/mma_cost.hpp"

#include <algorithm>

namespace qfuse::plan {

using device::ceil_div;

int resident_blocks(const MmaTile& tile, const Architecture& arch) {
  const int sums = (tile.row_tiles() + 1) * tile.token_tiles() * 4;
  const int activations = 2 * tile.warp_k() / device::kPieceK * tile.token_tiles() * 4;
  const int registers = sums + activations + 32;
  if (registers > 240) return 0;
  const int by_shared_memory = tile.shared_bytes() <= arch.shared_bytes_each(2) ? 2 : 1;
  return std::min(by_shared_memory, 65536 / tile.threads() / registers);
}

double modelled_clocks(const MmaTile& tile, const MatmulProblem& problem,
                       const Architecture& arch) {
  const double blocks =
      double(tile.blocks_n) * tile.split_k * ceil_div(problem.most_tokens, tile.m);
  const double waves = std::ceil(blocks / arch.sm_count);
  const double words = tile.n * tile.k / 256.0;
  const double per_word =
      std::max(6.5 + 3.0 * tile.token_tiles() / tile.row_tiles(), 2.0 * tile.token_tiles());
  return waves * (tile.steps(problem.k) * (words * per_word + 200) + 500 * tile.split_k) +
         (resident_blocks(tile, arch) == 2 ? 0 : 3000) + 2000.0 / tile.stages;
}

}  // namespace qfuse::plan
