// A model of the time of the kernel for few tokens. It only has to rank tiles.
#pragma once

#include "plan/cost.hpp"

namespace qfuse::plan {

double modelled_clocks(const MmaTile& tile, const MatmulProblem& problem, const Architecture& arch);

}  // namespace qfuse::plan
