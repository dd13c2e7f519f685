// Lists the legal tiles of the kernel for many tokens.
#pragma once

#include "plan/tile_lister.hpp"

namespace qfuse::plan {

Ranking ranked_large_tiles(const MatmulProblem& problem, const Architecture& arch, bool wgmma,
                           const TileOverrides& forced);

bool needs_sm90(const LargeTile& tile);

// The static shared memory that holds a grouped matmul's offsets.
int offset_table_bytes(const MatmulProblem& problem);

}  // namespace qfuse::plan
