#include "workloads.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "experts.hpp"
#include "formats/dispatch.hpp"
#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "ir/binding.hpp"
#include "layout/swizzle.cuh"
#include "testing/samples.hpp"

namespace qfuse::bench {
namespace {

constexpr float kGlobalScale = 64;

// Drawing numbers would take longer than timing a cell, so a prime number of them is repeated.
HostTensor repeating_random(const TensorSpec& spec, std::uint32_t seed) {
  constexpr std::int64_t kPeriod = 4'194'301;
  static std::map<std::pair<DType, std::uint32_t>, HostTensor> drawn;
  const auto [entry, is_new] = drawn.try_emplace({spec.dtype, seed});
  if (is_new) entry->second = testing::random_tensor(spec.dtype, {kPeriod}, seed);
  const std::span<const std::byte> period = entry->second.bytes();
  HostTensor tensor(spec.dtype, spec.shape);
  for (std::size_t done = 0; done < tensor.bytes().size(); done += period.size()) {
    std::copy_n(period.begin(), std::min(period.size(), tensor.bytes().size() - done),
                &tensor.bytes()[done]);
  }
  return tensor;
}

// The bits to keep of a random byte, and those to set, so that it is a usual finite code or scale.
std::pair<int, int> usual_bits(std::string_view name, Format format) {
  if (name.ends_with("zero_points")) return {(1 << info(format).bits) - 1, 0};
  if (name.ends_with("packed")) return {format.kind == FormatKind::MXFP8 ? 0xFE : 0xFF, 0};
  if (info(format).family == Family::Mx) return {0x03, 0x78};
  return {format.nested ? 0xFF : 0x3F, 0};
}

HostTensor random_input(const TensorSpec& spec, const Cell& cell, std::uint32_t seed) {
  if (spec.name.ends_with("global_scale")) {
    return HostTensor::from_floats(DType::F32, spec.shape,
                                   std::vector(element_count(spec.shape), kGlobalScale));
  }
  if (spec.name == "input_offsets") {
    return HostTensor::from_ints(testing::random_offsets(cell.m, cell.groups, seed));
  }
  if (spec.name == "indices") {
    std::vector<std::int32_t> rows(cell.m);
    std::iota(rows.begin(), rows.end(), 0);
    std::ranges::shuffle(rows, std::mt19937(seed));
    return HostTensor::from_ints(rows);
  }
  HostTensor tensor = repeating_random(spec, seed);
  if (spec.dtype == DType::U8) {
    const auto [kept, set] = usual_bits(spec.name, cell.format);
    for (std::byte& byte : tensor.bytes()) byte = (byte & std::byte(kept)) | std::byte(set);
  }
  return tensor;
}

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
    if (work.inputs.contains(spec.name)) continue;
    work.inputs.emplace(spec.name, random_input(spec, cell, work.inputs.size()));
  }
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
