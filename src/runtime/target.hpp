#pragma once

#include "plan/target.hpp"

namespace qfuse::runtime {

// From the options, the environment, the tuning file and, unless an architecture is named, the GPU.
plan::Target target_for(CompileOptions options);

}  // namespace qfuse::runtime
