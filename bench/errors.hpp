// How far a cell's outputs are from the CPU reference's.
#pragma once

#include "workloads.hpp"

namespace qfuse::bench {

// The relative RMS error, on sampled rows if they are many and do not depend on one another.
double error_of(const Cell& cell, const Workload& work, const HostTensors& outputs);

double allowed_error(const Cell& cell);

}  // namespace qfuse::bench
