// The tiles that are worth timing. The default comes first, and then the most promising.
#pragma once

#include "plan/matmul_tiles.hpp"
#include "plan/segments.hpp"

namespace qfuse::tune {

struct Candidate {
  plan::Request request;  // for the tuning file; empty for the default
  plan::Request planned;  // the strategy and the whole tile that this gives
};

// The target has no tuning for this kernel.
std::vector<Candidate> matmul_candidates(const plan::MatmulProblem& problem,
                                         const plan::Target& target, std::size_t most);

std::vector<Candidate> rowwise_candidates(const ir::Graph& graph, const plan::Segment& segment,
                                          bool small, const plan::Architecture& arch,
                                          std::size_t most);

}  // namespace qfuse::tune
