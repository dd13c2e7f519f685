// The example's layer of experts, as a cell.
#pragma once

#include "workloads.hpp"

namespace qfuse::bench {

Fusion experts_fusion(const Cell& cell);

// The inputs that say which experts each token chose: all different, and uniformly random.
HostTensors random_routing(const Cell& cell);

// The relative RMS error of the first and the last token.
double experts_error(const Cell& cell, const HostTensors& inputs, const HostTensor& y);

}  // namespace qfuse::bench
