#include "ir/graph.hpp"

#include <algorithm>

#include "formats/formats.hpp"
#include "formats/offsets.hpp"
#include "ir/typing.hpp"
#include "support/fail.hpp"

namespace qfuse::ir {
namespace {

// Every port may be a kernel argument, and those stop at 4,096 bytes.
constexpr std::size_t kMaxPorts = 200;
constexpr NodeId kMaxNodes = 10'000;

std::vector<Port> ports_of(const std::string& name, NodeId id, const Type& type) {
  if (!type.format) return {{name, {id}}};
  std::vector<Port> ports;
  for (const Part part : parts_of(*type.format)) {
    ports.push_back({part_name(name, name_of(part)), {id, part}});
  }
  return ports;
}

// Rows after a listed last end may hold anything, so the scale must leave them out.
Node global_scale_for(const Node& quantize) {
  Node scale{.op = Op::GlobalScale, .operands = quantize.operands};
  if (qfuse::info(quantize.convention).lists_last) {
    scale.offsets = quantize.offsets;
    scale.convention = quantize.convention;
  }
  return scale;
}

}  // namespace

std::string part_name(const std::string& name, std::string_view part) {
  return fmt::format("{}{}{}", name, name.empty() ? "" : ".", part);
}

NodeId Graph::add(Node node) {
  if (size() >= kMaxNodes) fail("a fusion may have at most {} ops", kMaxNodes);
  node.type = checked_type(*this, node);

  if (node.type.format && qfuse::info(*node.type.format).has_global_scale() && !node.global_scale) {
    node.global_scale =
        add(node.op == Op::Input
                ? Node{.type = {DType::F32, {1}}, .name = part_name(node.name, "global_scale")}
                : global_scale_for(node));
  }
  if (node.op == Op::Input) add_ports(input_ports_, ports_of(node.name, size(), node.type));
  nodes_.push_back(std::move(node));
  return size() - 1;
}

void Graph::add_output(std::string name, NodeId id) {
  const Node node = nodes_[id];
  if (node.op == Op::Input || is_output(id)) {
    if (!is_float(node.type.dtype)) {
      fail("output '{}': this {} is already an input or an output, and only floats can be copied",
           name, describe(node.type));
    }
    id = add({.op = Op::Cast, .operands = {id}, .type = {node.type.dtype}});
  }
  std::vector<Port> ports = ports_of(name, id, node.type);
  if (node.global_scale && nodes_[*node.global_scale].op == Op::GlobalScale &&
      !is_output(*node.global_scale)) {
    ports.push_back({part_name(name, "global_scale"), {*node.global_scale}});
  }
  add_ports(output_ports_, ports);
  outputs_.push_back({std::move(name), id});
}

void Graph::add_ports(std::vector<Port>& ports, const std::vector<Port>& added) const {
  const char* const side = &ports == &input_ports_ ? "input" : "output";
  if (ports.size() + added.size() > kMaxPorts) {
    fail("a fusion may have at most {} {} tensors", kMaxPorts, side);
  }
  for (const Port& port : added) {
    if (port.name.empty()) fail("an {} needs a name", side);
    if (std::ranges::find(ports, port.name, &Port::name) != ports.end()) {
      fail("there is already an {} named '{}'", side, port.name);
    }
  }
  ports.insert(ports.end(), added.begin(), added.end());
}

bool Graph::is_output(NodeId id) const {
  return std::ranges::find(output_ports_, Buffer{id}, &Port::buffer) != output_ports_.end();
}

std::int64_t Graph::group_count(const Node& node) const {
  if (!node.offsets) return 1;
  return nodes_[*node.offsets].type.shape[0].constant -
         qfuse::info(node.convention).extra_entries();
}

bool Graph::has_many_global_scales(const Node& node) const {
  return node.global_scale && fixed_count(nodes_[*node.global_scale].type.shape) != 1;
}

std::int64_t Graph::scale_columns(const Node& node) const {
  return unpadded_shape(node).back().constant / (node.type.format ? node.type.format->block : 1);
}

std::int64_t Graph::matrix_blocks(const Node& node) {
  return fixed_count(std::span(node.type.shape).last(2)).value() / block_size(node.type);
}

DType Graph::dtype_of(Buffer buffer) const {
  const Type& type = nodes_[buffer.node].type;
  return type.format ? qfuse::dtype_of(*type.format, buffer.part) : type.dtype;
}

void Graph::shape_of(Buffer buffer, const Sizes& sizes, Extents& shape) const {
  const Node& node = nodes_[buffer.node];
  resolve_into(node.type.shape, sizes, shape);
  if (node.type.format) to_part_shape(*node.type.format, buffer.part, group_count(node), shape);
}

bool Graph::takes_row_stride(NodeId id) const {
  const Node& node = nodes_[id];
  const auto needs_it_dense = [&](const Node& user) {
    return is_matmul(user.op) && (user.operands[1] == id || user.bias == id);
  };
  return node.op == Op::Input && is_float(node.type.dtype) && node.type.shape.size() >= 2 &&
         std::ranges::none_of(nodes_, needs_it_dense);
}

NodeId Graph::base_of(NodeId id) const {
  while (is_view(nodes_[id].op)) id = nodes_[id].operands[0];
  return id;
}

std::vector<bool> Graph::live_nodes() const {
  if (outputs_.empty()) fail("the fusion has no output");
  std::vector<bool> live(nodes_.size());
  for (const Output& output : outputs_) live[output.node] = true;
  for (NodeId id = size() - 1; id >= 0; --id) {
    if (!live[id]) continue;
    for (const NodeId operand : all_operands(nodes_[id])) live[operand] = true;
  }
  return live;
}

std::vector<NodeId> all_operands(const Node& node) {
  std::vector<NodeId> operands = node.operands;
  for (const NamedOperand& named : kNamedOperands) {
    if (node.*named.member) operands.push_back(*(node.*named.member));
  }
  return operands;
}

}  // namespace qfuse::ir
