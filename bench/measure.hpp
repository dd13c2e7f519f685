#pragma once

#include <filesystem>
#include <map>

#include "qfuse/program.hpp"
#include "timing.hpp"
#include "workloads.hpp"

namespace qfuse::bench {

// A workload's tensors on the GPU, in as many copies as it takes to stay out of L2.
testing::Staged stage(const Workload& work, std::size_t workspace_bytes = 0);

// Checks the cell against the reference, and then times it.
Result measure_kernels(const Cell& cell, const Workload& work, const CompileOptions& options);

// The host's time in a prepared run. Its floor is a bare cuLaunchKernel.
Result measure_launch(const Cell& cell, const CompileOptions& options);

// The time from compile() to a loaded kernel, in a new process that has a CUDA context.
Result measure_start(const Cell& cell, bool warm_cache);

// The new process's side of measure_start. It leaves its time in the cache's folder.
void probe_start(const Cell& cell, const std::filesystem::path& cache);

}  // namespace qfuse::bench
