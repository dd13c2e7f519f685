#include "ir/binding.hpp"

#include <algorithm>
#include <set>

#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "ir/strides.hpp"
#include "support/fail.hpp"

namespace qfuse::ir {
namespace {

// One side of a call: the inputs or the outputs.
struct Side {
  const Graph& graph;
  const std::vector<Port>& ports;
  const char* name;

  std::string port_names() const {
    std::vector<std::string_view> names;
    names.reserve(ports.size());
    for (const Port& port : ports) names.emplace_back(port.name);
    return fmt::format("{}", fmt::join(names, ", "));
  }

  std::vector<const Tensor*> match(const Tensors& tensors) const {
    std::vector<const Tensor*> matched(ports.size());
    for (const Tensor& tensor : tensors) {
      const auto port = std::ranges::find(ports, tensor.name, &Port::name);
      if (port == ports.end()) {
        fail("the fusion has no {} '{}'; it has: {}", name, tensor.name, port_names());
      }
      if (std::exchange(matched[port - ports.begin()], &tensor) != nullptr) {
        fail("{} '{}' is given twice", name, tensor.name);
      }
    }
    const auto missing = std::ranges::find(matched, nullptr);
    if (missing != matched.end()) {
      fail("{} '{}' is missing; the fusion has: {}", name, ports[missing - matched.begin()].name,
           port_names());
    }
    return matched;
  }

  void learn_sizes(const std::vector<const Tensor*>& tensors, Sizes& sizes) const {
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const Type& type = graph[ports[i].buffer.node].type;
      // Packed bytes show the rows only if the format keeps them.
      const bool shows_sizes = !type.format || (ports[i].buffer.part == Part::Data &&
                                                qfuse::info(*type.format).blocks_stay_in_rows());
      if (!shows_sizes) continue;
      const Extents& given = tensors[i]->shape;
      if (given.size() != type.shape.size()) {
        fail("{} '{}' has shape {}; it must have the {} dimensions of {}", name, ports[i].name,
             given, type.shape.size(), describe(type.shape));
      }
      for (std::size_t axis = 0; axis < given.size(); ++axis) {
        const Dim& dim = type.shape[axis];
        if (!dim.is_fixed() && dim.constant == 0) sizes.try_emplace(dim.symbol, given[axis]);
      }
    }
  }

  void check(const std::vector<const Tensor*>& tensors, const Sizes& sizes) const {
    thread_local Extents expected;
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const Tensor& tensor = *tensors[i];
      const DType dtype = graph.dtype_of(ports[i].buffer);
      graph.shape_of(ports[i].buffer, sizes, expected);
      if (tensor.dtype != dtype || tensor.shape != expected) {
        fail("{} '{}' is {}{}; it must be {}{}, for {}", name, tensor.name, name_of(tensor.dtype),
             tensor.shape, name_of(dtype), expected, describe(graph[ports[i].buffer.node].type));
      }
      check_strides(tensor, ports[i].buffer.node);
    }
  }

  void check_strides(const Tensor& tensor, NodeId id) const {
    const std::optional<std::int64_t> gap = row_gap(tensor);
    if (gap == 0) return;
    const bool may_stride = graph.takes_row_stride(id);
    if (may_stride && gap &&
        (tensor.shape.back() + *gap) * size_of(tensor.dtype) % kVectorBytes == 0)
      return;
    fail("{} '{}' has strides {} for shape {}; {}", name, tensor.name, tensor.strides, tensor.shape,
         may_stride ? "its rows must be dense, and evenly spaced by a multiple of 16 bytes"
                    : "it must be dense and row-major");
  }
};

void check_ranges(const Sizes& sizes) {
  for (const auto& [symbol, size] : sizes) {
    if (size < 0 || size > kMaxElements) {
      fail("the size '{}' is {}; allowed: 0 to 2^40", symbol, size);
    }
  }
}

}  // namespace

Binding bind(const Graph& graph, const Tensors& inputs, const Tensors* outputs, Sizes given) {
  const Side input_side{graph, graph.input_ports(), "input"};
  const Side output_side{graph, graph.output_ports(), "output"};
  Binding binding{std::move(given), input_side.match(inputs), {}};
  input_side.learn_sizes(binding.inputs, binding.sizes);
  if (outputs != nullptr) {
    binding.outputs = output_side.match(*outputs);
    output_side.learn_sizes(binding.outputs, binding.sizes);
  }
  check_ranges(binding.sizes);
  input_side.check(binding.inputs, binding.sizes);
  if (outputs != nullptr) output_side.check(binding.outputs, binding.sizes);
  return binding;
}

void check_sizes(const Graph& graph, const Sizes& sizes) {
  check_ranges(sizes);
  std::set<std::string_view> symbols;
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const Dim& dim : graph[id].type.shape) {
      if (!dim.is_fixed()) symbols.insert(dim.symbol);
    }
  }
  for (const auto& [symbol, size] : sizes) {
    if (!symbols.contains(symbol)) {
      fail("the fusion has no size '{}'; it has: [{}]", symbol, fmt::join(symbols, ", "));
    }
  }
}

std::vector<TensorSpec> specs_of(const Graph& graph, const std::vector<Port>& ports,
                                 const Sizes& sizes) {
  check_sizes(graph, sizes);
  std::vector<TensorSpec> specs;
  for (const Port& port : ports) {
    specs.push_back({port.name, graph.dtype_of(port.buffer), {}});
    graph.shape_of(port.buffer, sizes, specs.back().shape);
  }
  return specs;
}

Tensors views_of(const HostTensors& tensors) {
  Tensors views;
  for (const auto& [name, tensor] : tensors) {
    views.push_back({name, tensor.bytes().data(), tensor.dtype(), tensor.shape()});
  }
  return views;
}

}  // namespace qfuse::ir
