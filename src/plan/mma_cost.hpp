// A model of the mma.sync kernel's time, good for ranking its tiles.
#pragma once

#include "plan/matmul_tiles.hpp"

namespace qfuse::plan {

// Large clusters leave some SMs without a block.
int usable_sms(const MmaTile& tile, const Architecture& arch);

double modelled_clocks(const MmaTile& tile, const MatmulProblem& problem, const Architecture& arch);

}  // namespace qfuse::plan
