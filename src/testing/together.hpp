// Compiles on all cores.
#pragma once

#include <vector>

#include "qfuse/program.hpp"
#include "support/parallel.hpp"

namespace qfuse::testing {

// Later programs with the same kernels find them loaded.
inline void prepare_together(const std::vector<Program>& programs, const Sizes& sizes = {}) {
  run_together(programs.size(), [&](std::size_t i) { programs[i].prepare(sizes); });
}

}  // namespace qfuse::testing
