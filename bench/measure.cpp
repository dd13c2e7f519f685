#include "measure.hpp"

#include <algorithm>

#include "baselines.hpp"
#include "errors.hpp"
#include "formats/formats.hpp"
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

testing::Staged stage(const Workload& work, std::size_t workspace_bytes) {
  const int copies = copies_of(work, workspace_bytes);
  return {work.fusion, {}, work.inputs, {copies, work.resident, workspace_bytes, copies}};
}

Result measure_kernels(const Cell& cell, const Workload& work, const CompileOptions& options) {
  const Program program = compile(work.fusion, options);
  const double error = error_of(cell, work, program.run_from_host(work.inputs));
  if (!(error <= allowed_error(cell))) {
    fail("{} to {} of m = {}, n = {}, k = {} has an error of {}; allowed: {}", cell.op,
         describe(cell.format), cell.m, cell.n, cell.k, error, allowed_error(cell));
  }
  const testing::Staged staged = stage(work, program.workspace_bytes());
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
