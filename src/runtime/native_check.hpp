// Blackwell's FP4 conversions and 256-bit loads must first prove themselves on the GPU.
#pragma once

#include "runtime/device.hpp"

namespace qfuse::runtime {

std::string native_check_source();

// False, too, for a GPU that lacks them. A verdict is kept on disk for this GPU model, driver and
// binary. Never call this during a stream capture.
bool passes_native_check(const Device& device);

}  // namespace qfuse::runtime
