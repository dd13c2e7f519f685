// Some values must exist as such: outputs, results of ops that are not elementwise, and what those
// read from memory. They are the roots, as are values too costly to repeat. Every other value is
// computed again wherever it is used.
#include "plan/segments.hpp"

#include <algorithm>
#include <set>

namespace qfuse::plan {
namespace {

using ir::Graph;
using ir::Node;
using ir::NodeId;
using ir::Op;

constexpr int kNoSegment = -1;

// These bound a kernel's registers and its compile time, which grows faster than its length.
constexpr std::size_t kMaxRootsPerSegment = 16;
constexpr std::size_t kMaxOpsPerSegment = 96;
constexpr int kMaxRecomputedOps = 32;

bool is_elementwise(Op op) {
  return is_pointwise(op) || op == Op::Constant || op == Op::Dequantize;
}
bool is_sink(Op op) { return is_quantize(op) || op == Op::GlobalScale; }
bool stays_in_registers(Op op) { return is_elementwise(op) || op == Op::Matmul; }

// The operands that a node takes element by element.
std::vector<NodeId> streamed_operands(const Node& node) {
  return is_pointwise(node.op) || is_sink(node.op) ? node.operands : std::vector<NodeId>{};
}

// The operands that must be complete in memory before a node's kernel starts.
std::vector<NodeId> memory_operands(const Graph& graph, const Node& node) {
  const bool streams = is_pointwise(node.op) || is_sink(node.op);
  std::vector<NodeId> operands = streams ? std::vector<NodeId>{} : node.operands;
  const auto add_global_scale = [&](const Node& owner) {
    if (owner.global_scale && graph[*owner.global_scale].op != Op::Constant) {
      operands.push_back(*owner.global_scale);
    }
  };
  add_global_scale(node);
  for (const NodeId id : node.operands) add_global_scale(graph[id]);
  if (node.offsets) operands.push_back(*node.offsets);
  if (node.output_offsets) operands.push_back(*node.output_offsets);
  return operands;
}

class Segmenter {
 public:
  Segmenter(const Graph& graph, bool fuse)
      : graph_(graph),
        fuse_(fuse),
        segment_of_(graph.size(), kNoSegment),
        in_memory_(graph.size()) {}

  Segmentation run() {
    const std::vector<bool> live = graph_.live_nodes();
    for (const ir::Port& port : graph_.output_ports()) in_memory_[port.buffer.node] = true;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!live[id]) continue;
      for (const NodeId operand : memory_operands(graph_, graph_[id])) in_memory_[operand] = true;
    }
    std::vector<int> recomputed_ops(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!live[id] || graph_[id].op == Op::Input) continue;
      int ops = 1;
      for (const NodeId operand : streamed_operands(graph_[id])) ops += recomputed_ops[operand];
      if (must_exist(id) || ops > kMaxRecomputedOps) {
        place(id);
      } else {
        recomputed_ops[id] = ops;
      }
    }
    return finish();
  }

 private:
  struct Draft {
    Shape shape;
    std::optional<NodeId> anchor{};
    std::vector<NodeId> roots{};
    std::set<NodeId> loaded{};
    std::set<NodeId> computed{};
  };

  // What a root needs, back to the inputs and to the roots before it.
  struct Cone {
    std::set<NodeId> members;
    std::set<NodeId> leaves;
    int earliest_segment = 0;
  };

  bool must_exist(NodeId id) const {
    const Op op = graph_[id].op;
    return in_memory_[id] || !is_elementwise(op) || (!fuse_ && op != Op::Constant);
  }

  Cone cone_of(NodeId root) const {
    Cone cone;
    const auto not_before = [&](int segment) {
      cone.earliest_segment = std::max(cone.earliest_segment, segment);
    };
    for (std::vector<NodeId> pending{root}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      const Node& node = graph_[id];
      if (node.op == Op::Input || (segment_of_[id] != kNoSegment && node.op != Op::Constant)) {
        cone.leaves.insert(id);
        not_before(segment_of_[id] + (stays_in_registers(node.op) ? 0 : 1));
      } else if (cone.members.insert(id).second) {
        for (const NodeId operand : streamed_operands(node)) pending.push_back(operand);
        for (const NodeId operand : memory_operands(graph_, node)) {
          not_before(segment_of_[operand] + 1);
        }
      }
    }
    return cone;
  }

  bool can_join(int index, const Shape& shape, Op op, const Cone& cone) const {
    const Draft& draft = drafts_[index];
    if (draft.shape != shape || draft.roots.size() >= kMaxRootsPerSegment ||
        draft.computed.size() + cone.members.size() > kMaxOpsPerSegment) {
      return false;
    }
    if (!draft.anchor) return is_elementwise(op) || is_sink(op);
    if (!is_elementwise(op)) return false;
    // A matmul's epilogue is for what follows from the product.
    const auto is_here = [&](NodeId leaf) { return segment_of_[leaf] == index; };
    return is_sink(graph_[*draft.anchor].op) || std::ranges::any_of(cone.leaves, is_here);
  }

  void place(NodeId root) {
    const Node& node = graph_[root];
    const bool spans_input = node.op == Op::GlobalScale || node.op == Op::GroupScales;
    const Shape& shape = spans_input ? graph_[node.operands[0]].type.shape : node.type.shape;
    const Cone cone = cone_of(root);

    const auto count = static_cast<int>(drafts_.size());
    int index = fuse_ ? cone.earliest_segment : count;
    while (index < count && !can_join(index, shape, node.op, cone)) ++index;
    if (index == count) drafts_.push_back({shape});

    Draft& draft = drafts_[index];
    segment_of_[root] = index;
    draft.roots.push_back(root);
    for (const NodeId member : cone.members) {
      if (is_elementwise(graph_[member].op)) draft.computed.insert(member);
    }
    if (!is_elementwise(node.op)) draft.anchor = root;
    for (const NodeId leaf : cone.leaves) {
      if (segment_of_[leaf] == index) continue;
      draft.loaded.insert(leaf);
      in_memory_[leaf] = true;
    }
  }

  Segmentation finish() const {
    Segmentation result;
    const std::vector<ir::Port>& outputs = graph_.output_ports();
    for (const Draft& draft : drafts_) {
      Segment& segment = result.segments.emplace_back();
      segment.shape = draft.shape;
      segment.anchor = draft.anchor;
      segment.loaded.assign(draft.loaded.begin(), draft.loaded.end());
      segment.computed.assign(draft.computed.begin(), draft.computed.end());
      for (const NodeId root : draft.roots) {
        if (!in_memory_[root]) continue;
        if (stays_in_registers(graph_[root].op)) segment.stored.push_back(root);
        if (std::ranges::find(outputs, ir::Buffer{root}, &ir::Port::buffer) != outputs.end())
          continue;
        result.temporaries.push_back({root});
        if (graph_[root].type.format) result.temporaries.push_back({root, ir::Part::Scales});
      }
    }
    return result;
  }

  const Graph& graph_;
  bool fuse_;
  std::vector<int> segment_of_;
  std::vector<bool> in_memory_;
  std::vector<Draft> drafts_;
};

}  // namespace

Segmentation segment_graph(const Graph& graph, bool fuse) { return Segmenter(graph, fuse).run(); }

bool is_anchored_by(const Graph& graph, const Segment& segment, Op op) {
  return segment.anchor && graph[*segment.anchor].op == op;
}

}  // namespace qfuse::plan
