// Matches the caller's tensors to a graph's ports, for the GPU and the CPU alike.
#pragma once

#include <vector>

#include "ir/graph.hpp"
#include "qfuse/tensor.hpp"

namespace qfuse::ir {

struct Binding {
  Sizes sizes;
  std::vector<const Tensor*> inputs;  // in the order of the ports
  std::vector<const Tensor*> outputs;
};

// Finds each symbol's size, and checks every name, dtype and shape.
// `outputs` is null when they are still to be allocated.
Binding bind(const Graph& graph, const Tensors& inputs, const Tensors* outputs, Sizes given = {});

// Refuses symbols that the graph does not have, and sizes out of range.
void check_sizes(const Graph& graph, const Sizes& sizes);

std::vector<TensorSpec> specs_of(const Graph& graph, const std::vector<Port>& ports,
                                 const Sizes& sizes);

Tensors views_of(const HostTensors& tensors);

}  // namespace qfuse::ir
