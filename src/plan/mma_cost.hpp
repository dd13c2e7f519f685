// A model of the mma.sync kernel's time, good for ranking its tiles.
#pragma once

#include "plan/matmul_tiles.hpp"

namespace qfuse::plan {

// Thread blocks that fit an SM together, up to two. Two let consecutive kernels overlap.
int resident_blocks(const MmaTile& tile, const Architecture& arch);

double modelled_clocks(const MmaTile& tile, const MatmulProblem& problem, const Architecture& arch);

}  // namespace qfuse::plan
