// A model of the time of the kernel for many tokens. It only has to rank tiles.
#pragma once

#include "plan/cost.hpp"

namespace qfuse::plan {

double modelled_clocks(const LargeTile& tile, const MatmulProblem& problem,
                       const Architecture& arch);

}  // namespace qfuse::plan
