#pragma once

#include "qfuse/qfuse.hpp"

namespace qfuse::test {

struct RandomFusion {
  Fusion fusion;
  Sizes sizes;
  CompileOptions options;
  int refused_ops = 0;
};

// A few of all ops, formats and layouts, on operands that are drawn blindly. An op that is refused
// is left out. `small` keeps it quick in the emulator.
RandomFusion random_fusion(std::uint32_t seed, bool small = false);

}  // namespace qfuse::test
