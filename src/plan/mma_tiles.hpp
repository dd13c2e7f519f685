#pragma once

#include "plan/tile_lister.hpp"

namespace qfuse::plan {

constexpr int kMostFewTokens = 32;
constexpr int kMostMmaTokens = 64;

// The legal tiles of the kernel for few tokens.
Ranking ranked_mma_tiles(const MatmulProblem& problem, const Architecture& arch,
                         const TileOverrides& forced);

}  // namespace qfuse::plan
