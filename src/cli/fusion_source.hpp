// From the FUSION argument to a fusion.
#pragma once

#include "cli/commands.hpp"
#include "io/safetensors_file.hpp"
#include "qfuse/fusion.hpp"

namespace qfuse::cli {

struct SizedFusion {
  Fusion fusion;
  Sizes sizes;
};

// A built-in takes its sizes and dtypes from `inputs` if there are any, and else from the flags.
SizedFusion fusion_from(const FusionFlags& flags, const io::SafetensorsReader* inputs);

}  // namespace qfuse::cli
