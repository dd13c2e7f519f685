#pragma once

#include <array>
#include <compare>
#include <optional>
#include <string>
#include <vector>

#include "ir/op.hpp"
#include "ir/type.hpp"

namespace qfuse::ir {

// Nodes are numbered as they are added, so every operand has a lower number than its user.
using NodeId = int;

struct Node {
  Op op = Op::Input;
  std::vector<NodeId> operands{};
  Type type{};
  std::optional<NodeId> global_scale{};
  std::optional<NodeId> offsets{};
  std::optional<NodeId> output_offsets{};
  std::string name{};  // of an input
  float constant = 0;
};

// The operands that go by name, and are always read from memory.
struct NamedOperand {
  const char* name;
  std::optional<NodeId> Node::*member;
};

inline constexpr std::array<NamedOperand, 3> kNamedOperands{{
    {"global_scale", &Node::global_scale},
    {"offsets", &Node::offsets},
    {"output_offsets", &Node::output_offsets},
}};

// A plain tensor has only Data. A quantized one has its packed bytes there, and Scales.
enum class Part { Data, Scales };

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

  // The number of groups of a node that has offsets, and else 1.
  std::int64_t group_count(const Node& node) const;

  DType dtype_of(Buffer buffer) const;
  void shape_of(Buffer buffer, const Sizes& sizes, Extents& shape) const;

  // For each node, whether an output depends on it.
  std::vector<bool> live_nodes() const;

 private:
  void add_ports(std::vector<Port>& ports, const std::vector<Port>& added) const;
  bool is_output(NodeId id) const;

  std::vector<Node> nodes_;
  std::vector<Output> outputs_;
  std::vector<Port> input_ports_;
  std::vector<Port> output_ports_;
};

// Positional and named operands together.
std::vector<NodeId> all_operands(const Node& node);

}  // namespace qfuse::ir
