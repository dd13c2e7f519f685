#pragma once

#include "qfuse/fusion.hpp"
#include "qfuse/tensor.hpp"

namespace qfuse {

/// Evaluates any fusion on the CPU, op by op. Matmuls sum in fp64.
/// `sizes` is for symbols that no input's shape shows.
HostTensors evaluate(const Fusion& fusion, const HostTensors& inputs, const Sizes& sizes = {});

}  // namespace qfuse
