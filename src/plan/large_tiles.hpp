// Lists the legal tiles of the kernel for many tokens, and picks one.
#pragma once

#include "plan/matmul_tiles.hpp"

namespace qfuse::plan {

TileChoice choose_large_tile(const MatmulProblem& problem, const Architecture& arch, bool wgmma,
                             const TileOverrides& overrides);

bool needs_sm90(const LargeTile& tile);

// The static shared memory that holds a grouped matmul's offsets.
int offset_table_bytes(const MatmulProblem& problem);

}  // namespace qfuse::plan
