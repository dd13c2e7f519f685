#include <array>

#include "formats/dtypes.hpp"
#include "ir/binding.hpp"
#include "qfuse/reference.hpp"
#include "reference/math.hpp"
#include "reference/quantize.hpp"

namespace qfuse {
namespace reference {
namespace {

using ir::Buffer;
using ir::Node;
using ir::NodeId;
using ir::Op;
using ir::Part;

class Evaluator {
 public:
  Evaluator(const ir::Graph& graph, const HostTensors& inputs, Sizes sizes)
      : graph_(graph), sizes_(std::move(sizes)), slots_(graph.size()) {
    for (const ir::Port& port : graph.input_ports())
      slot(port.buffer).given = &inputs.at(port.name);
  }

  HostTensors run() {
    const std::vector<bool> live = graph_.live_nodes();
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (live[id]) evaluate(id);
    }
    HostTensors outputs;
    for (const ir::Port& port : graph_.output_ports()) {
      outputs.emplace(port.name, std::move(slot(port.buffer).computed));
    }
    return outputs;
  }

 private:
  struct Slot {
    const HostTensor* given = nullptr;
    HostTensor computed;
  };

  Slot& slot(Buffer buffer) { return slots_[buffer.node][static_cast<std::size_t>(buffer.part)]; }

  const HostTensor& tensor(Buffer buffer) {
    const Slot& found = slot(buffer);
    return found.given != nullptr ? *found.given : found.computed;
  }

  const HostTensor* optional_tensor(std::optional<NodeId> id) {
    return id ? &tensor({*id}) : nullptr;
  }
  Extents shape_of(NodeId id) const { return ir::resolve(graph_[id].type.shape, sizes_); }

  HostTensor& allocate(Buffer buffer) {
    Extents shape;
    graph_.shape_of(buffer, sizes_, shape);
    return slot(buffer).computed = HostTensor(graph_.dtype_of(buffer), shape);
  }

  void store(NodeId id, std::span<const float> values) {
    slot({id}).computed = HostTensor::from_floats(graph_[id].type.dtype, shape_of(id), values);
  }

  ScalePlaces swizzled_places(const Node& node, const Extents& shape, int block) {
    return {shape[0], shape[1] / block, optional_tensor(node.offsets),
            optional_tensor(node.output_offsets)};
  }

  Encoding encoding_of(NodeId id) {
    const Node& node = graph_[id];
    const Format format = *node.type.format;
    return {format,
            format.layout == ScaleLayout::Linear
                ? ScalePlaces()
                : swizzled_places(node, shape_of(id), format.block),
            node.global_scale ? tensor({*node.global_scale}).to_floats() : std::vector{1.0F}};
  }

  std::vector<float> dequantized(NodeId id) {
    std::vector<float> values(element_count(shape_of(id)));
    dequantize(tensor({id}), tensor({id, Part::Scales}), encoding_of(id), values);
    return values;
  }

  void group_scales(NodeId id) {
    const HostTensor& linear = tensor({graph_[id].operands[0]});
    const ScalePlaces places = swizzled_places(graph_[id], linear.shape(), 1);
    const std::span<std::byte> grouped = allocate({id}).bytes();
    for (std::int64_t i = 0; i < std::ssize(linear.bytes()); ++i) {
      grouped[places.of_block(i).offset] = linear.bytes()[i];
    }
  }

  void evaluate(NodeId id) {
    const Node& node = graph_[id];
    const auto first_operand = [&] { return tensor({node.operands[0]}).to_floats(); };
    switch (node.op) {
      case Op::Input: return;
      case Op::Constant: return store(id, std::array{node.constant});
      case Op::GlobalScale: return store(id, std::array{nvfp4_global_scale(first_operand())});
      case Op::Quantize:
      case Op::GroupedQuantize:
        return quantize(first_operand(), encoding_of(id), allocate({id}),
                        allocate({id, Part::Scales}));
      case Op::Dequantize: return store(id, dequantized(node.operands[0]));
      case Op::GroupScales: return group_scales(id);
      case Op::Matmul:
        return store(id, matmul(first_operand(), dequantized(node.operands[1]),
                                shape_of(node.operands[1])[1]));
      default:
        std::vector<const HostTensor*> operands;
        for (const NodeId operand : node.operands) operands.push_back(&tensor({operand}));
        return store(id, pointwise(node.op, operands, shape_of(id)));
    }
  }

  const ir::Graph& graph_;
  Sizes sizes_;
  std::vector<std::array<Slot, 2>> slots_;
};

}  // namespace
}  // namespace reference

HostTensors evaluate(const Fusion& fusion, const HostTensors& inputs, const Sizes& sizes) {
  const ir::Graph& graph = fusion.graph();
  ir::check_sizes(graph, sizes);
  const Tensors views = ir::views_of(inputs);
  return reference::Evaluator(graph, inputs, ir::bind(graph, views, nullptr, sizes).sizes).run();
}

}  // namespace qfuse
