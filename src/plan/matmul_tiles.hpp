#pragma once

#include <optional>

#include "formats/formats.hpp"
#include "plan/architecture.hpp"
#include "qfuse/dtype.hpp"
#include "qfuse/format.hpp"

namespace qfuse::plan {

struct MatmulProblem {
  int most_tokens;  // of the size class
  int n;
  int k;
  DType activation;
  std::optional<Format> format;
  DType weight_dtype;  // of weights without a format
  int matrices;        // that multiply the same x

  int weight_bits() const { return format ? info(*format).bits : 16; }  // on tensor cores
};

// The largest M of each size class. The last class has no end; it is planned as this.
inline constexpr std::array kTokenClasses{4, 8, 16, 32, 64, 256};

TileChoice choose_matmul_tile(const MatmulProblem& problem, const Architecture& arch,
                              const CompileOptions& options);

}  // namespace qfuse::plan
