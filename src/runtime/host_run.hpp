#pragma once

#include "qfuse/program.hpp"
#include "runtime/device.hpp"

namespace qfuse::runtime {

// Runs on copies of host tensors. They share one allocation in stream order, because freeing any
// other waits for all work on the GPU.
HostTensors run_on_copies(const Program& program, const Device& device, const HostTensors& inputs,
                          const Sizes& sizes);

}  // namespace qfuse::runtime
