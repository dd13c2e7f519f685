#pragma once

#include "plan/strategy.hpp"

namespace qfuse::plan {

// The kernel without tensor cores has no model, only a rule.
SimtTile simt_tile(const MatmulProblem& problem, const Architecture& arch,
                   const TileOverrides& forced);

}  // namespace qfuse::plan
