// Which tiles the mma.sync kernel can run.
#pragma once

#include "plan/strategy.hpp"

namespace qfuse::plan {

constexpr int kMostMmaRows = 256;  // in a box of the copy engine

MmaWeights weights_of(const MatmulProblem& problem, int stage_k);

// The depth that a warp reads at once.
int run_k(const MatmulProblem& problem);

// These take a tile whose fields, as far as they are set, are in range.
bool allows_depth(const MmaTile& tile, const MatmulProblem& problem);
bool allows_span(const MmaTile& tile, const MatmulProblem& problem, int scale_k);
bool allows_tma(const MatmulProblem& problem, const Architecture& arch);
bool needs_sm90(const MmaTile& tile);
bool is_legal(const MmaTile& tile, const MatmulProblem& problem, const Architecture& arch);

// Whether a thread's registers are enough, so that none spills.
bool fits_registers(const MmaTile& tile, const Architecture& arch);

}  // namespace qfuse::plan
