#include "measure.hpp"

#include <algorithm>

#include "baselines.hpp"
#include "errors.hpp"
#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "ir/binding.hpp"
#include "support/fail.hpp"

namespace qfuse::bench {
namespace {

// Idle experts take memory too.
int copies_of(const Workload& work, std::size_t workspace_bytes) {
  constexpr std::size_t kMostBytes = std::size_t{20} << 30;
  std::size_t bytes = workspace_bytes + 1;
  for (const auto& [name, tensor] : work.inputs) {
    if (!work.resident.contains(name)) bytes += tensor.bytes().size();
  }
  return static_cast<int>(std::clamp<std::size_t>(
      kMostBytes / bytes, 1, copies_for(work.read_bytes + work.written_bytes)));
}

}  // namespace

StagedWorkload::StagedWorkload(const Workload& work, std::size_t workspace_bytes)
    : inputs_(copies_of(work, workspace_bytes)),
      outputs_(inputs_.size()),
      workspaces_(inputs_.size()) {
  const auto stage = [&](const TensorSpec& spec, const HostTensor& contents,
                         std::vector<Tensors>& side) {
    const Copies& memory =
        memory_.emplace_back(byte_count(spec.dtype, spec.shape),
                             work.resident.contains(spec.name) ? 1 : copies(), contents);
    for (int copy = 0; copy < copies(); ++copy) {
      side[copy].push_back({spec.name, memory[copy], spec.dtype, spec.shape});
    }
  };
  const ir::Graph& graph = work.fusion.graph();
  for (const auto& [name, tensor] : work.inputs)
    stage({name, tensor.dtype(), tensor.shape()}, tensor, inputs_);
  for (const TensorSpec& spec : ir::specs_of(graph, graph.output_ports(), {}))
    stage(spec, {}, outputs_);
  if (workspace_bytes == 0) return;
  const Copies& memory = memory_.emplace_back(workspace_bytes, copies(), HostTensor());
  for (int copy = 0; copy < copies(); ++copy) workspaces_[copy] = {memory[copy], workspace_bytes};
}

Result measure_kernels(const Cell& cell, const Workload& work, const CompileOptions& options) {
  const Program program = compile(work.fusion, options);
  const double error = error_of(cell, work, program.run_from_host(work.inputs));
  if (!(error <= allowed_error(cell))) {
    fail("{} to {} of m = {}, n = {}, k = {} has an error of {}; allowed: {}", cell.op,
         describe(cell.format), cell.m, cell.n, cell.k, error, allowed_error(cell));
  }
  const StagedWorkload staged(work, program.workspace_bytes());
  const auto enqueue = [&](int copy, Stream stream) { staged.enqueue(program, copy, stream); };
  const int calls = calls_for(work.read_bytes + work.written_bytes, is_matmul(cell) ? cell.m : 0);
  return {.times = time_in_graph(staged.copies(), calls, enqueue),
          .floor_us = floor_us(work.reads * work.read_bytes, work.written_bytes),
          .cublas_us = is_matmul(cell) && cell.groups == 0 && cell.op != "matmul-gated"
                           ? cublas_us(cell)
                           : std::nullopt,
          .error = error,
          .group_rows = work.group_rows};
}

}  // namespace qfuse::bench
