#include "workloads.hpp"

#include <algorithm>

#include "experts.hpp"
#include "formats/dispatch.hpp"
#include "formats/dtypes.hpp"
#include "ir/binding.hpp"
#include "layout/swizzle.cuh"
#include "testing/samples.hpp"

namespace qfuse::bench {
namespace {

std::vector<std::int64_t> group_sizes(const Cell& cell, const Workload& work) {
  const bool is_layer = is_layer_of_experts(cell);
  const std::int64_t rows = is_layer ? work.inputs.at("tokens").shape()[0] : cell.m;
  const auto starts =
      elements_of<std::int32_t>(work.inputs.at(is_layer ? "offsets" : "input_offsets").bytes());
  std::vector<std::int64_t> sizes(starts.size());
  for (std::size_t i = 0; i < starts.size(); ++i) {
    sizes[i] = (i + 1 < starts.size() ? starts[i + 1] : rows) - starts[i];
  }
  return sizes;
}

// Only the weights of experts in use are read. Of grouped scales, only the atoms that groups use
// are written, and only the live bytes read.
std::size_t moved_bytes(const TensorSpec& spec, const Cell& cell, const Workload& work) {
  if (work.resident.contains(spec.name)) return 0;
  if (cell.groups > 0 && cell.n > 0) {
    const std::size_t idle = std::ranges::count(work.group_rows, 0);
    return byte_count(spec.dtype, spec.shape) / cell.groups * (cell.groups - idle);
  }
  if (cell.groups == 0 || spec.name != "scales") return byte_count(spec.dtype, spec.shape);
  if (work.inputs.contains("scales")) return cell.m * spec.shape[1];
  std::int64_t rows = 0;
  for (const std::int64_t size : work.group_rows) rows += device::round_up(size, device::kAtomRows);
  return rows * spec.shape[1];
}

}  // namespace

Workload workload_of(const Cell& cell) {
  Workload work{fusion_of(cell), {}, {"input_offsets", "bias", "norm_weight"}};
  if (is_layer_of_experts(cell)) work.inputs = random_routing(cell);
  for (const auto& [name, tensor] : work.inputs) work.resident.insert(name);
  if (cell.n > 0) work.resident.insert({"x", "y", "skip", "shares"});
  const ir::Graph& graph = work.fusion.graph();
  for (const TensorSpec& spec : ir::specs_of(graph, graph.input_ports(), {})) {
    if (spec.name.ends_with("global_scale")) work.resident.insert(spec.name);
  }
  testing::add_sample_inputs(work.inputs, work.fusion, {});
  if (cell.groups > 0) work.group_rows = group_sizes(cell, work);
  for (const TensorSpec& spec : ir::specs_of(graph, graph.input_ports(), {})) {
    work.read_bytes += moved_bytes(spec, cell, work);
  }
  for (const TensorSpec& spec : ir::specs_of(graph, graph.output_ports(), {})) {
    work.written_bytes += moved_bytes(spec, cell, work);
  }
  if (cell.op == "computed-scale-quantize") work.reads = 2;
  return work;
}

}  // namespace qfuse::bench
