// The ways to run a matmul, and what each one needs.
#pragma once

#include "plan/architecture.hpp"
#include "plan/matmul_problem.hpp"
#include "plan/operands.hpp"

namespace qfuse::plan {

enum class Strategy { Simt, Mma, MmaLarge, Wgmma, Tcgen05, Dequantize };

std::string_view name_of(Strategy strategy);
std::optional<Strategy> strategy_named(std::string_view name);  // nothing for an empty name

// That of the kernel, so never Dequantize.
Strategy strategy_of(const Tile& matmul_tile);

inline Strategy strategy_for_many(const Architecture& arch) {
  return arch.has_wgmma() ? Strategy::Wgmma : Strategy::MmaLarge;
}

Decoded decoded_for(std::optional<Strategy> strategy, const MatmulProblem& problem);

// The problem that is left for the matmul's own kernel.
MatmulProblem after_decoding(MatmulProblem problem, Decoded decoded);

// These take such a problem.
std::optional<std::string> why_not_tensor_cores(const MatmulProblem& problem);
std::optional<std::string> obstacle_to(Strategy strategy, const MatmulProblem& problem,
                                       const Architecture& arch);

}  // namespace qfuse::plan
