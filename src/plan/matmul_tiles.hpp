#pragma once

#include "plan/architecture.hpp"
#include "qfuse/dtype.hpp"
#include "qfuse/format.hpp"

namespace qfuse::plan {

struct MatmulProblem {
  int most_tokens;  // of the size class
  int n;
  int k;
  DType activation;
  Format format;
};

// The largest M of each size class. The last class has no end; it is planned as this.
inline constexpr std::array kTokenClasses{4, 8, 16, 32, 64, 256};

TileChoice choose_matmul_tile(const MatmulProblem& problem, const Architecture& arch,
                              const CompileOptions& options);

}  // namespace qfuse::plan
