#include "workloads.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "builtins/builtins.hpp"
#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "ir/binding.hpp"
#include "layout/swizzle.cuh"
#include "qfuse/ops.hpp"
#include "qfuse/reference.hpp"
#include "support/fail.hpp"
#include "testing/samples.hpp"

namespace qfuse::bench {
namespace {

using builtins::InputType;
using testing::random_tensor;

constexpr float kGlobalScale = 64;
constexpr std::int64_t kSampledRows = 256;

HostTensor random_input(const TensorSpec& spec, const Cell& cell, std::uint32_t seed) {
  if (spec.name.ends_with("global_scale")) {
    return HostTensor::from_floats(DType::F32, spec.shape, std::array{kGlobalScale});
  }
  if (spec.dtype == DType::I32) {
    return HostTensor::from_ints(testing::random_offsets(cell.m, cell.groups, seed));
  }
  HostTensor tensor = random_tensor(spec.dtype, spec.shape, seed);
  if (spec.name.ends_with("scales") && spec.dtype == DType::U8) {
    for (std::byte& scale : tensor.bytes()) scale &= std::byte{0x3F};  // finite and positive
  }
  return tensor;
}

double error_of_floats(const Workload& work, const HostTensors& outputs) {
  return relative_rms_error(outputs.begin()->second,
                            evaluate(work.fusion, work.inputs).begin()->second);
}

double error_of_quantized(const Cell& cell, const Workload& work, HostTensors outputs) {
  HostTensors expected = evaluate(work.fusion, work.inputs);
  if (outputs == expected) return 0;
  if (cell.groups > 0) return std::numeric_limits<double>::infinity();
  // A last bit of an f32 reciprocal or an exponential may move a value over a threshold.
  const Fusion decode = builtins::dequantize(cell.format, {DType::F32, {cell.m, cell.k}});
  if (const auto scale = work.inputs.find("global_scale"); scale != work.inputs.end()) {
    outputs.insert(*scale);
    expected.insert(*scale);
  }
  return relative_rms_error(evaluate(decode, outputs).at("output"),
                            evaluate(decode, expected).at("output"));
}

// Takes the same pieces out of each of `groups` runs of `n` equal pieces.
HostTensor sample(const HostTensor& tensor, std::int64_t groups, std::int64_t n,
                  const TensorSpec& spec) {
  HostTensor sampled(spec.dtype, spec.shape);
  const std::size_t piece = tensor.bytes().size() / (groups * n);
  for (std::int64_t i = 0; i < groups * kSampledRows; ++i) {
    const std::int64_t from =
        i / kSampledRows * n + i % kSampledRows * (n - 1) / (kSampledRows - 1);
    std::ranges::copy(tensor.bytes().subspan(from * piece, piece), &sampled.bytes()[i * piece]);
  }
  return sampled;
}

double error_of_matmul(Cell cell, const Workload& work, const HostTensors& outputs) {
  if (cell.n <= kSampledRows || cell.k % cell.format.block != 0)
    return error_of_floats(work, outputs);
  const std::int64_t n = std::exchange(cell.n, kSampledRows);
  const Fusion small = fusion_of(cell);
  HostTensors inputs;
  for (const TensorSpec& spec : ir::specs_of(small.graph(), small.graph().input_ports(), {})) {
    const HostTensor& whole = work.inputs.at(spec.name);
    inputs.emplace(spec.name, whole.shape() == spec.shape ? whole : sample(whole, 1, n, spec));
  }
  return relative_rms_error(sample(outputs.at("y"), cell.m, n, {"y", cell.dtype, {cell.m, cell.n}}),
                            evaluate(small, inputs).at("y"));
}

// Only the atoms that groups use are written, not the whole worst-case buffer.
std::size_t grouped_bytes(const Cell& cell, const HostTensor& offsets) {
  const auto* const starts = reinterpret_cast<const std::int32_t*>(offsets.bytes().data());
  std::int64_t rows = 0;
  for (std::int64_t i = 0; i < cell.groups; ++i) {
    rows += device::round_up((i + 1 < cell.groups ? starts[i + 1] : cell.m) - starts[i],
                             device::kAtomRows);
  }
  return cell.m * cell.k / 2 +
         rows * device::round_up(cell.k / cell.format.block, device::kAtomColumns);
}

}  // namespace

Fusion fusion_of(const Cell& cell) {
  const InputType rows{cell.dtype, {cell.m, cell.k}};
  std::optional<InputType> global_scale;
  if (info(cell.format).has_global_scale) global_scale = {DType::F32, {1}};
  if (cell.op == "quantize") return builtins::quantize(cell.format, rows, global_scale);
  if (cell.op == "dequantize") return builtins::dequantize(cell.format, rows);
  if (cell.op == "grouped-quantize") {
    return builtins::grouped_quantize(cell.format,
                                      {rows, {DType::I32, {cell.groups}}, {}, global_scale});
  }
  if (cell.op == "matmul")
    return builtins::matmul(cell.format, {rows, {cell.n, cell.k}, {}, {}, {}});

  Fusion f;
  const Value x = f.input("x", cell.dtype, rows.shape);
  if (cell.op == "matmul-bias-silu") {
    const Value product = matmul(x, f.input("weight", cell.format, {cell.n, cell.k}), DType::F32);
    f.output("y", cast(silu(product + f.input("bias", cell.dtype, {cell.n})), cell.dtype));
  } else if (cell.op == "swiglu-quantize") {
    const Value gated = silu(x) * f.input("up", cell.dtype, rows.shape);
    QuantizeOptions options;
    if (global_scale) options.global_scale = f.input("global_scale", DType::F32, {1});
    f.output("", quantize(gated, cell.format, options));
  } else {
    fail("unknown op '{}'", cell.op);
  }
  return f;
}

Workload workload_of(const Cell& cell) {
  Workload work{
      fusion_of(cell), {}, {"global_scale", "weight.global_scale", "input_offsets", "bias"}};
  if (is_matmul(cell)) work.resident.insert({"x", "y"});
  const ir::Graph& graph = work.fusion.graph();
  for (const TensorSpec& spec : ir::specs_of(graph, graph.input_ports(), {})) {
    work.inputs.emplace(spec.name, random_input(spec, cell, work.inputs.size()));
    if (!work.resident.contains(spec.name)) work.read_bytes += byte_count(spec.dtype, spec.shape);
  }
  for (const TensorSpec& spec : ir::specs_of(graph, graph.output_ports(), {})) {
    if (!work.resident.contains(spec.name))
      work.written_bytes += byte_count(spec.dtype, spec.shape);
  }
  if (cell.groups > 0) work.written_bytes = grouped_bytes(cell, work.inputs.at("input_offsets"));

  if (is_matmul(cell)) {
    work.error = std::bind_front(error_of_matmul, cell);
    work.allowed_error = cell.dtype == DType::BF16 ? 0.004 : 0.0006;
  } else if (cell.op == "dequantize") {
    work.error = error_of_floats;
  } else {
    work.error = std::bind_front(error_of_quantized, cell);
    work.allowed_error = cell.dtype == DType::F32 || cell.op != "quantize" ? 0.001 : 0;
  }
  return work;
}

}  // namespace qfuse::bench
