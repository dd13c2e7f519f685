// Lists the legal tiles of the tcgen05 kernel.
#pragma once

#include "plan/tile_lister.hpp"

namespace qfuse::plan {

// The weights of the problem are 16-bit floats, or it is block-scaled.
Ranking ranked_tcgen05_tiles(const MatmulProblem& problem, const Architecture& arch,
                             const TileOverrides& forced);

}  // namespace qfuse::plan
