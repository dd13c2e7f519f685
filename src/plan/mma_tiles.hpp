#pragma once

#include "plan/matmul_tiles.hpp"

namespace qfuse::plan {

constexpr int kMostFewTokens = 32;
constexpr int kMostUsualMmaTokens = 48;  // in one tile; any more would spill
constexpr int kMostMmaTokens = 64;

// Lists the legal tiles of the kernel for few tokens, and takes the lowest modelled time.
TileChoice choose_mma_tile(const MatmulProblem& problem, const Architecture& arch,
                           const TileOverrides& overrides);

}  // namespace qfuse::plan
