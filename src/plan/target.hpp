#pragma once

#include "plan/architecture.hpp"
#include "plan/tuning.hpp"

namespace qfuse::plan {

// All that a plan depends on, besides the fusion and its sizes.
struct Target {
  Architecture arch;
  CompileOptions options;
  Tuning tuning{};
  bool native_conversions = false;  // FP4 conversions and 256-bit loads
};

}  // namespace qfuse::plan
