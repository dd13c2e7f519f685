#include "measure.hpp"

#include "baselines.hpp"
#include "formats/dtypes.hpp"
#include "ir/binding.hpp"
#include "support/fail.hpp"

namespace qfuse::bench {

StagedWorkload::StagedWorkload(const Workload& work)
    : inputs_(copies_for(work.read_bytes + work.written_bytes)), outputs_(inputs_.size()) {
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
}

Result measure_kernels(const Cell& cell, const CompileOptions& options) {
  const Workload work = workload_of(cell);
  const Program program = compile(work.fusion, options);
  const double error = work.error(work, program.run_from_host(work.inputs));
  if (!(error <= work.allowed_error)) {
    fail("{} of m = {}, n = {}, k = {} has an error of {}; allowed: {}", cell.op, cell.m, cell.n,
         cell.k, error, work.allowed_error);
  }
  const StagedWorkload staged(work);
  const auto enqueue = [&](int copy, Stream stream) { staged.enqueue(program, copy, stream); };
  return {.times = time_in_graph(staged.copies(), is_matmul(cell) && cell.m >= 1024, enqueue),
          .floor_us = floor_us(work.read_bytes, work.written_bytes),
          .cublas_us = is_matmul(cell) ? cublas_us(cell) : std::nullopt,
          .error = error};
}

}  // namespace qfuse::bench
