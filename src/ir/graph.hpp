#pragma once

#include <array>
#include <compare>
#include <optional>
#include <string>
#include <vector>

#include "formats/parts.hpp"
#include "ir/op.hpp"
#include "ir/type.hpp"
#include "qfuse/offsets.hpp"

namespace qfuse::ir {

inline constexpr std::size_t kMaxFileBytes = 16 << 20;  // of a fusion file

// Nodes are numbered as they are added, so every operand has a lower number than its user.
using NodeId = int;

struct Node {
  Op op = Op::Input;
  std::vector<NodeId> operands{};
  Type type{};
  std::optional<NodeId> global_scale{};
  std::optional<NodeId> offsets{};
  std::optional<NodeId> output_offsets{};
  std::optional<NodeId> nested_offset{};
  std::optional<NodeId> bias{};
  OffsetConvention convention = OffsetConvention::Starts;
  std::string name{};  // of an input
  float constant = 0;
  std::int64_t begin = 0;  // the columns of a slice
  std::int64_t end = 0;
  bool leaves_global_scale = false;  // a dequantize that the planner puts before a matmul does
  bool pads = false;  // a slice that the planner puts there goes past the last column, with zeros
};

// The operands that go by name, and are always read from memory.
struct NamedOperand {
  const char* name;
  std::optional<NodeId> Node::*member;
};

inline constexpr std::array<NamedOperand, 5> kNamedOperands{{
    {"global_scale", &Node::global_scale},
    {"offsets", &Node::offsets},
    {"output_offsets", &Node::output_offsets},
    {"nested_offset", &Node::nested_offset},
    {"bias", &Node::bias},
}};

struct Buffer {
  NodeId node = 0;
  Part part = Part::Data;

  bool operator==(const Buffer&) const = default;
};

// A tensor that the caller binds by name.
struct Port {
  std::string name;
  Buffer buffer;
};

struct Output {
  std::string name;
  NodeId node;
};

class Graph {
 public:
  // Checks the node and completes its type. Adds the global scale of a format that needs one.
  NodeId add(Node node);
  void add_output(std::string name, NodeId id);

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  const std::vector<Output>& outputs() const { return outputs_; }
  const std::vector<Port>& input_ports() const { return input_ports_; }
  const std::vector<Port>& output_ports() const { return output_ports_; }

  bool is_output(NodeId id) const;

  // The number of groups of a node that has offsets, and else 1.
  std::int64_t group_count(const Node& node) const;

  // Whether a quantized node has one for each group, or for each matrix of a stack [E, N, K].
  bool has_many_global_scales(const Node& node) const;

  // The rows and columns that a node's groups and blocks refer to.
  const Shape& unpadded_shape(const Node& node) const {
    return node.op == Op::GroupScales ? nodes_[node.operands[0]].type.shape : node.type.shape;
  }

  // The scales in one row of a node whose scales are swizzled or grouped.
  std::int64_t scale_columns(const Node& node) const;

  // The blocks in each matrix of a quantized stack [E, N, K].
  static std::int64_t matrix_blocks(const Node& node);

  DType dtype_of(Buffer buffer) const;
  void shape_of(Buffer buffer, const Sizes& sizes, Extents& shape) const;

  // Whether the caller may give this value with strided rows.
  bool takes_row_stride(NodeId id) const;

  // The value that a chain of views ends in; any other value itself.
  NodeId base_of(NodeId id) const;

  // For each node, whether an output depends on it.
  std::vector<bool> live_nodes() const;

 private:
  void add_ports(std::vector<Port>& ports, const std::vector<Port>& added) const;

  std::vector<Node> nodes_;
  std::vector<Output> outputs_;
  std::vector<Port> input_ports_;
  std::vector<Port> output_ports_;
};

// That of a matmul of this x, unless the user names one.
inline DType usual_product_dtype(const Type& x) { return x.format ? DType::BF16 : x.dtype; }

// The port of one part of a quantized tensor.
std::string part_name(const std::string& name, std::string_view part);

// Positional and named operands together.
std::vector<NodeId> all_operands(const Node& node);

// The node for another graph, in which each operand is `new_id(operand)`.
template <class NewId>
Node with_operands(Node node, NewId new_id) {
  for (NodeId& operand : node.operands) operand = new_id(operand);
  for (const NamedOperand& named : kNamedOperands) {
    if (std::optional<NodeId>& operand = node.*named.member) operand = new_id(*operand);
  }
  return node;
}

}  // namespace qfuse::ir
