// Chooses a matmul's kernel and tile.
#pragma once

#include "plan/target.hpp"
#include "plan/tile_lister.hpp"

namespace qfuse::plan {

// Best first, for a problem after its decoding. Empty if no tile has the forced fields.
Ranking ranked_tiles(Strategy strategy, const MatmulProblem& problem, const Architecture& arch,
                     const TileOverrides& forced);

// The fields that decide in which order a tile sums.
TileOverrides order_of(const Tile& tile);

// What must be decoded before the tile below can run.
Decoded decoded_operands(const MatmulProblem& problem, const Target& target);

// Forced fields come first, then tuning, then the architecture's rules and the models.
TileChoice choose_matmul_tile(const MatmulProblem& problem, const Target& target);

}  // namespace qfuse::plan
