#include "errors.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "builtins/builtins.hpp"
#include "experts.hpp"
#include "ir/binding.hpp"
#include "layout/swizzle.cuh"
#include "qfuse/reference.hpp"
#include "testing/samples.hpp"

namespace qfuse::bench {
namespace {

constexpr std::int64_t kSampledWeightRows = 256;
constexpr std::int64_t kSampledBands = 8;

// Takes `taken` evenly spread pieces out of each run of `pieces` equal ones.
struct Sampling {
  std::int64_t pieces;
  std::int64_t taken;
  std::int64_t matrices = 1;

  HostTensors of(const HostTensors& tensors, const ir::Graph& small,
                 const std::vector<ir::Port>& ports) const {
    HostTensors sampled;
    for (const TensorSpec& spec : ir::specs_of(small, ports, {})) {
      const HostTensor& whole = tensors.at(spec.name);
      sampled.emplace(spec.name, whole.shape() == spec.shape ? whole : of(whole, spec));
    }
    return sampled;
  }

  HostTensor of(const HostTensor& tensor, const TensorSpec& spec) const {
    HostTensor sampled(spec.dtype, spec.shape);
    // A value that the epilogue adds has a run for each token, like the result.
    const std::int64_t count = spec.name == "y" || spec.name == "skip" ? spec.shape[0] : matrices;
    const std::size_t piece = tensor.bytes().size() / (count * pieces);
    for (std::int64_t i = 0; i < count * taken; ++i) {
      const std::int64_t from = i / taken * pieces + i % taken * (pieces - 1) / (taken - 1);
      std::ranges::copy(tensor.bytes().subspan(from * piece, piece), &sampled.bytes()[i * piece]);
    }
    return sampled;
  }
};

double whole_error(const Cell& cell, const HostTensors& inputs, HostTensors outputs) {
  HostTensors expected = evaluate(fusion_of(cell), inputs);
  if (outputs == expected) return 0;
  if (outputs.contains("y") || outputs.contains("output")) {
    return relative_rms_error(outputs.begin()->second, expected.begin()->second);
  }
  if (cell.groups > 0 || outputs["new_residual"] != expected["new_residual"]) {
    return std::numeric_limits<double>::infinity();
  }
  const auto decoded = [&](HostTensors& parts) {
    parts.erase("new_residual");
    if (const auto scale = inputs.find("global_scale"); scale != inputs.end()) parts.insert(*scale);
    return evaluate(builtins::dequantize(cell.format, {DType::F32, {cell.m, cell.k}}), parts)
        .at("output");
  };
  return relative_rms_error(decoded(outputs), decoded(expected));
}

}  // namespace

double error_of(const Cell& cell, const Workload& work, const HostTensors& outputs) {
  if (is_layer_of_experts(cell)) return experts_error(cell, work.inputs, outputs.at("y"));
  Cell small = cell;
  Sampling sampling{};
  if (is_matmul(cell)) {
    small.n = kSampledWeightRows;
    sampling = {cell.n, small.n, std::max<std::int64_t>(cell.groups, 1)};
  } else {
    small.m = kSampledBands * device::kAtomRows;
    sampling = {cell.m / device::kAtomRows, kSampledBands};
  }
  const bool separable = cell.k % cell.format.block == 0 && !cell.format.nested &&
                         cell.op != "computed-scale-quantize" &&
                         (is_matmul(cell) ? cell.format.layout == ScaleLayout::Linear
                                          : cell.groups == 0 && cell.m % device::kAtomRows == 0);
  if (!separable || sampling.pieces <= sampling.taken)
    return whole_error(cell, work.inputs, outputs);
  const Fusion fusion = fusion_of(small);
  const ir::Graph& graph = fusion.graph();
  return whole_error(small, sampling.of(work.inputs, graph, graph.input_ports()),
                     sampling.of(outputs, graph, graph.output_ports()));
}

double allowed_error(const Cell& cell) {
  // A rounding error before the second quantize may change a code.
  if (is_layer_of_experts(cell)) return cell.format.kind == FormatKind::NVFP4 ? 0.02 : 0.1;
  if (is_matmul(cell)) {
    const double of_one = testing::allowed_error(cell.dtype);
    // The kernel for many tokens rounds its weights, and a gated pair has that error twice.
    return cell.op == "matmul-gated" && cell.m > 16 ? std::hypot(of_one, of_one) : of_one;
  }
  if (cell.op.ends_with("dequantize")) return 0;
  // The last bit of an f32 reciprocal or an exponential may move a value over a threshold.
  const bool approximate =
      cell.dtype == DType::F32 || cell.format.nested || cell.op.find("glu") != std::string::npos;
  return approximate ? 0.001 : 0;
}

}  // namespace qfuse::bench
