// Some values must exist as such: outputs, results of ops that are not elementwise, and what those
// read from memory. They are the roots, as are values too costly to repeat. Every other value is
// computed again wherever it is used.
#include "plan/segments.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "formats/formats.hpp"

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
  return is_pointwise(op) || is_view(op) || op == Op::Constant || op == Op::Dequantize;
}
bool is_sink(Op op) { return is_quantize(op) || op == Op::GlobalScale; }
bool is_anchor(Op op) { return !is_elementwise(op) && !is_reduction(op); }
bool stays_in_registers(Op op) { return !is_anchor(op) || is_matmul(op); }
bool streams(Op op) { return is_pointwise(op) || is_reduction(op) || is_sink(op); }

// The operands that a node takes element by element.
std::vector<NodeId> streamed_operands(const Node& node) {
  return streams(node.op) ? node.operands : std::vector<NodeId>{};
}

// The operands that must be complete in memory before a node's kernel starts. Offsets and indices
// are always inputs.
std::vector<NodeId> memory_operands(const Graph& graph, const Node& node) {
  if (is_view(node.op)) return {graph.base_of(node.operands[0])};
  std::vector<NodeId> operands = streams(node.op) ? std::vector<NodeId>{} : node.operands;
  const auto add_number = [&](std::optional<NodeId> id) {
    if (id && graph[*id].op != Op::Constant) operands.push_back(*id);
  };
  add_number(node.global_scale);
  add_number(node.nested_offset);
  add_number(node.bias);
  for (const NodeId id : node.operands) add_number(graph[id].global_scale);
  return operands;
}

// Whether an anchor can work in a kernel that takes a row at a time.
bool works_by_rows(const Node& anchor) {
  if (!is_quantize(anchor.op)) return is_sink(anchor.op);
  const Shape& shape = anchor.type.shape;
  return !anchor.type.format->nested && !shape.empty() && shape.back().is_fixed() &&
         shape.back().constant % block_size(anchor.type) == 0;
}

// The node whose table of offsets a kernel needs in order to compute this one.
std::optional<NodeId> grouped_node(const Graph& graph, NodeId id) {
  if (graph[id].op == Op::Dequantize) id = graph[id].operands[0];
  const bool needs_table =
      graph[id].offsets && graph[id].op != Op::GlobalScale && !is_matmul(graph[id].op);
  return needs_table ? std::optional(id) : std::nullopt;
}

// A kernel has room for one table of offsets.
bool can_share_table(const Graph& graph, std::optional<NodeId> a, std::optional<NodeId> b) {
  const auto key = [&](const Node& node) {
    return std::tie(node.offsets, node.output_offsets, node.convention,
                    graph.unpadded_shape(node)[0]);
  };
  return !a || !b || key(graph[*a]) == key(graph[*b]);
}

// Such as the gate and up projections of a gated layer.
bool are_twins(const Graph& graph, const Node& a, const Node& b) {
  return a.op == b.op && a.operands[0] == b.operands[0] && a.offsets == b.offsets &&
         a.convention == b.convention && graph[a.operands[1]].type == graph[b.operands[1]].type;
}

bool is_written_by_quantize(const Graph& graph, const Node& node) {
  if (!node.leaves_global_scale || node.type.dtype != DType::BF16) return false;
  const Node& source = graph[node.operands[0]];
  return is_quantize(source.op) && info(*source.type.format).is_for_activations();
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
    std::optional<NodeId> last_grouped;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!live[id]) continue;
      for (const NodeId operand : memory_operands(graph_, graph_[id])) in_memory_[operand] = true;
      const std::optional<NodeId> grouped = grouped_node(graph_, id);
      one_table_ &= can_share_table(graph_, grouped, last_grouped);
      if (grouped) last_grouped = grouped;
    }
    std::vector<int> recomputed_ops(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!live[id] || graph_[id].op == Op::Input) continue;
      int ops = 1;
      for (const NodeId operand : streamed_operands(graph_[id])) ops += recomputed_ops[operand];
      if (fuse_ && is_written_by_quantize(graph_, graph_[id])) {
        segment_of_[id] = segment_of_[graph_[id].operands[0]];
        drafts_[segment_of_[id]].decoded = id;
      } else if (must_exist(id) || ops > kMaxRecomputedOps) {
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
    std::optional<NodeId> grouped{};
    bool by_rows = false;
    std::optional<NodeId> twin{};
    std::optional<NodeId> decoded{};
  };

  // What a root needs, back to the inputs and to the roots before it.
  struct Cone {
    std::set<NodeId> members;
    std::set<NodeId> leaves;
    std::optional<NodeId> grouped;
    int earliest_segment = 0;
  };

  bool must_exist(NodeId id) const {
    const Op op = graph_[id].op;
    return in_memory_[id] || !is_elementwise(op) || (!fuse_ && op != Op::Constant) ||
           (!one_table_ && grouped_node(graph_, id));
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
        if (const std::optional<NodeId> grouped = grouped_node(graph_, id)) cone.grouped = grouped;
        for (const NodeId operand : streamed_operands(node)) pending.push_back(operand);
        for (const NodeId operand : memory_operands(graph_, node)) {
          not_before(segment_of_[operand] + 1);
        }
      }
    }
    return cone;
  }

  // Whether a value has one element for each row of a draft that works by rows.
  static bool is_per_row(const Shape& shape, const Draft& draft) {
    return draft.by_rows && !shape.empty() && shape.back() == Dim(1) &&
           std::equal(shape.begin(), shape.end() - 1, draft.shape.begin(), draft.shape.end() - 1);
  }

  bool can_join(int index, const Shape& shape, const Node& node, const Cone& cone) const {
    const Draft& draft = drafts_[index];
    if (draft.roots.size() >= kMaxRootsPerSegment ||
        draft.computed.size() + cone.members.size() > kMaxOpsPerSegment ||
        !can_share_table(graph_, draft.grouped, cone.grouped)) {
      return false;
    }
    const bool follows =
        std::ranges::any_of(cone.leaves, [&](NodeId leaf) { return segment_of_[leaf] == index; });
    if (draft.shape != shape) return follows && is_elementwise(node.op) && is_per_row(shape, draft);
    if (is_matmul(node.op)) {
      return draft.anchor && !draft.twin && are_twins(graph_, graph_[*draft.anchor], node);
    }
    if (is_anchor(node.op)) {
      return !draft.anchor && is_sink(node.op) && (!draft.by_rows || works_by_rows(node));
    }
    if (!draft.anchor) return true;
    const Node& anchor = graph_[*draft.anchor];
    if (is_reduction(node.op)) return works_by_rows(anchor);
    // A matmul's epilogue is for what follows from the product.
    return is_sink(anchor.op) || (follows && !cone.grouped);
  }

  void place(NodeId root) {
    const Node& node = graph_[root];
    const bool spans_input =
        node.op == Op::GlobalScale || node.op == Op::GroupScales || is_reduction(node.op);
    const Shape& shape = spans_input ? graph_[node.operands[0]].type.shape : node.type.shape;
    const Cone cone = cone_of(root);

    const auto count = static_cast<int>(drafts_.size());
    int index = fuse_ ? cone.earliest_segment : count;
    while (index < count && !can_join(index, shape, node, cone)) ++index;
    if (index == count) drafts_.push_back({shape});

    Draft& draft = drafts_[index];
    segment_of_[root] = index;
    draft.roots.push_back(root);
    for (const NodeId member : cone.members) {
      if (!is_anchor(graph_[member].op)) draft.computed.insert(member);
    }
    if (is_anchor(node.op)) (draft.anchor ? draft.twin : draft.anchor) = root;
    if (cone.grouped) draft.grouped = cone.grouped;
    draft.by_rows |=
        is_reduction(node.op) || (is_quantize(node.op) && node.type.format->block == kWholeRow);
    for (const NodeId leaf : cone.leaves) {
      if (segment_of_[leaf] == index) continue;
      draft.loaded.insert(leaf);
      in_memory_[leaf] = true;
    }
  }

  void add_with_helpers(const Segment& segment, std::vector<Segment>& segments) const {
    const auto add_helper = [&](Helper helper) { segments.emplace_back(segment).helper = helper; };
    if (is_anchored_by(graph_, segment, Op::GlobalScale)) add_helper(Helper::PresetGlobalScale);
    segments.push_back(segment);
    if (is_anchored_by(graph_, segment, Op::Quantize) &&
        graph_[*segment.anchor].type.format->nested) {
      add_helper(Helper::NestScales);
    }
  }

  Segmentation finish() const {
    Segmentation result;
    for (const Draft& draft : drafts_) {
      Segment segment{.shape = draft.shape,
                      .anchor = draft.anchor,
                      .loaded = {draft.loaded.begin(), draft.loaded.end()},
                      .computed = {draft.computed.begin(), draft.computed.end()},
                      .grouped = draft.grouped,
                      .by_rows = draft.by_rows,
                      .twin = draft.twin,
                      .decoded = draft.decoded};
      for (const NodeId root : draft.roots) {
        if (in_memory_[root] && stays_in_registers(graph_[root].op)) segment.stored.push_back(root);
      }
      add_with_helpers(segment, result.segments);
    }
    result.temporaries = temporaries_of(graph_, result.segments);
    return result;
  }

  const Graph& graph_;
  bool fuse_;
  bool one_table_ = true;  // whether all grouped scales have the same offsets
  std::vector<int> segment_of_;
  std::vector<bool> in_memory_;
  std::vector<Draft> drafts_;
};

}  // namespace

Segmentation segment_graph(const Graph& graph, bool fuse) { return Segmenter(graph, fuse).run(); }

bool multiplies(const Graph& graph, const Segment& segment) {
  return segment.anchor && is_matmul(graph[*segment.anchor].op);
}

bool is_anchored_by(const Graph& graph, const Segment& segment, Op op) {
  return segment.anchor && graph[*segment.anchor].op == op;
}

}  // namespace qfuse::plan
