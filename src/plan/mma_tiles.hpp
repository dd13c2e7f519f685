#pragma once

#include "plan/matmul_tiles.hpp"

namespace qfuse::plan {

// Lists the legal tiles of the mma.sync kernel, and takes the one with the lowest modelled time.
constexpr int kMostMmaTokens = 64;
constexpr int kMostUsualMmaTokens = 48;  // in one tile; any more would spill

TileChoice choose_mma_tile(const MatmulProblem& problem, const Architecture& arch,
                           const TileOverrides& overrides);

}  // namespace qfuse::plan
