#include "support/agreement.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "builtins/builtins.hpp"
#include "formats/formats.hpp"
#include "ir/graph.hpp"
#include "support/checks.hpp"

namespace qfuse::test {
namespace {

using ir::Graph;
using ir::Node;
using ir::NodeId;
using ir::Op;

bool may_round_differently(const Graph& graph, const Node& node) {
  if (node.op == Op::Quantize) {
    return info(*node.type.format).family == Family::Absmax &&
           (node.type.format->nested || graph[node.operands[0]].type.dtype == DType::F32);
  }
  return is_matmul(node.op) || node.op == Op::Exp || node.op == Op::Tanh ||
         (node.op >= Op::Sigmoid && node.op <= Op::GeluTanh);
}

// The fusion with each such op as an output, and a reference that takes those outputs as inputs.
struct Split {
  explicit Split(const Graph& graph) : exposed(graph) {
    const std::vector<bool> live = graph.live_nodes();
    std::vector<NodeId> computed;
    std::vector<NodeId> used;
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node node = with_operands(graph[id], [&](NodeId operand) { return used[operand]; });
      used.push_back(computed.emplace_back(reference.add(node)));
      if (!live[id] || !may_round_differently(graph, graph[id])) continue;
      if (!exposed.is_output(id)) exposed.add_output(fmt::format("v{}", id), id);
      names[id] = std::ranges::find(exposed.outputs(), id, &ir::Output::node)->name;
      used[id] = reference.add({.type = node.type, .name = names[id]});
      for (int i = 0; i < std::ssize(node.operands); ++i) {
        const Op widen = reference[node.operands[i]].type.format ? Op::Dequantize : Op::Cast;
        reference.add_output(operand_name(id, i),
                             reference.add({widen, {node.operands[i]}, {DType::F32}}));
      }
    }
    for (const ir::Output& output : exposed.outputs())
      reference.add_output(output.name, computed[output.node]);
  }

  static std::string operand_name(NodeId id, int operand) {
    return fmt::format("v{}:{}", id, operand);
  }

  Graph exposed;
  Graph reference;
  std::map<NodeId, std::string> names;
};

double largest(const HostTensor& tensor) {
  double peak = 0;
  for (const float value : tensor.to_floats()) {
    if (std::isfinite(value)) peak = std::max<double>(peak, std::abs(value));
  }
  return peak;
}

double step_of(DType dtype) {
  return dtype == DType::BF16 ? 0x1p-7 : dtype == DType::F16 ? 0x1p-10 : 4e-6;
}

struct Bound {
  double relative = 0;
  double absolute = 0;
};

std::string float_difference(const HostTensor& actual, const HostTensor& expected, Bound bound) {
  const std::vector<float> got = actual.to_floats();
  const std::vector<float> wanted = expected.to_floats();
  for (std::size_t i = 0; i < got.size(); ++i) {
    const bool agree = bound.absolute == 0
                           ? std::bit_cast<int>(got[i]) == std::bit_cast<int>(wanted[i]) ||
                                 (std::isnan(got[i]) && std::isnan(wanted[i]))
                           : std::abs(got[i] - wanted[i]) <=
                                     bound.relative * std::abs(wanted[i]) + bound.absolute ||
                                 !(std::isfinite(got[i]) || std::isfinite(wanted[i]));
    if (!agree)
      return fmt::format("element {} of {} is {}, not {}", i, got.size(), got[i], wanted[i]);
  }
  return "";
}

// The codes of x if the reciprocal of each block's peak were off in its last bit.
HostTensor nudged_codes(const HostTensor& x, Format format, float direction) {
  std::vector<float> values = x.to_floats();
  for (std::size_t first = 0; first < values.size(); first += format.block) {
    const std::span block = std::span(values).subspan(
        first, std::min<std::size_t>(format.block, values.size() - first));
    const float peak =
        std::abs(std::ranges::max(block, {}, [](float value) { return std::abs(value); }));
    for (float& value : block) {
      if (std::abs(value) < peak)
        value = std::clamp(value * (1 + direction * 0x1p-22F), -peak, peak);
    }
  }
  const HostTensor input = floats(DType::F32, {std::ssize(values)}, values);
  return evaluate(builtins::quantize(format, {DType::F32, shape_of(input)}, {}), {{"input", input}})
      .at("packed");
}

// Only a value on a threshold may have another code than the reference gave it.
std::string code_difference(const HostTensor& actual, const HostTensor& expected,
                            const HostTensor& x, Format format) {
  if (actual == expected) return "";
  const std::array allowed{expected, nudged_codes(x, format, 1), nudged_codes(x, format, -1)};
  for (std::size_t i = 0; i < 2 * actual.bytes().size(); ++i) {
    const auto code_in = [i](const HostTensor& codes) {
      return codes.bytes()[i / 2] >> i % 2 * 4 & std::byte{15};
    };
    if (std::ranges::find(allowed, code_in(actual), code_in) == allowed.end())
      return fmt::format("byte {} has a wrong code", i / 2);
  }
  return "";
}

// That bit moves about one nested code in a million.
std::string nested_difference(const HostTensor& actual, const HostTensor& expected) {
  const std::size_t differing =
      std::inner_product(actual.bytes().begin(), actual.bytes().end(), expected.bytes().begin(),
                         std::size_t{0}, std::plus{}, std::not_equal_to{});
  return differing <= 1 + actual.bytes().size() / 100'000 ? "" : difference(actual, expected);
}

std::string port_difference(const Split& split, const ir::Port& port, const HostTensor& actual,
                            const HostTensors& expected) {
  const NodeId id = port.buffer.node;
  const Node& node = split.exposed[id];
  const HostTensor& wanted = expected.at(port.name);
  const bool is_exact = !split.names.contains(id);
  if (!is_float(actual.dtype())) {
    if (is_exact) return difference(actual, wanted);
    if (port.buffer.part == Part::Scales) return nested_difference(actual, wanted);
    return code_difference(actual, wanted, expected.at(Split::operand_name(id, 0)),
                           *node.type.format);
  }
  if (is_exact || node.type.format) return float_difference(actual, wanted, {});
  Bound bound{step_of(actual.dtype()), 1e-6};
  if (is_matmul(node.op)) {
    // A few sums may all be small by chance, where their terms are not.
    const double term = largest(expected.at(Split::operand_name(id, 0))) *
                        largest(expected.at(Split::operand_name(id, 1)));
    bound.absolute += allowed_error(usual_product_dtype(split.exposed[node.operands[0]].type)) *
                      testing::kAllowedOutlier * std::max(term, largest(wanted));
  }
  return float_difference(actual, wanted, bound);
}

}  // namespace

std::string disagreement(const Fusion& fusion, const Sizes& sizes, const CompileOptions& options) {
  const Split split(fusion.graph());
  HostTensors inputs;
  testing::add_sample_inputs(inputs, fusion, sizes);
  const HostTensors actual = run_guarded(compile(Fusion(split.exposed), options), inputs, sizes, 0);

  // Storing a value changes its kernel, and must not change a result.
  if (split.exposed.outputs().size() > fusion.graph().outputs().size()) {
    for (const auto& [name, tensor] : run_guarded(compile(fusion, options), inputs, sizes, 0)) {
      const std::string found = difference(tensor, actual.at(name));
      if (!found.empty()) return fmt::format("{} changes with further outputs: {}", name, found);
    }
  }

  for (const ir::Port& port : split.reference.input_ports()) {
    if (!inputs.contains(port.name)) inputs.emplace(port.name, actual.at(port.name));
  }
  const HostTensors expected = evaluate(Fusion(split.reference), inputs, sizes);
  for (const ir::Port& port : split.exposed.output_ports()) {
    const std::string found = port_difference(split, port, actual.at(port.name), expected);
    if (!found.empty()) return fmt::format("{}: {}", port.name, found);
  }
  return "";
}

}  // namespace qfuse::test
