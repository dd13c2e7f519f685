// A fusion's kernels for one target. It needs no GPU.
#pragma once

#include "plan/plan.hpp"
#include "support/once_map.hpp"

namespace qfuse::plan {

// The fusion with some matmul operands decoded, and cut into kernels. It has the fusion's ports.
struct PlannedGraph {
  ir::Graph graph;
  Segmentation segmentation;
  const Target& target;

  KernelPlan plan_kernel(std::size_t segment, int size_class) const {
    return plan::plan_kernel(graph, segmentation.segments[segment], static_cast<int>(segment),
                             size_class, target);
  }

  std::vector<KernelPlan> kernels(const Sizes& sizes) const;
};

// Tuning may give a matmul a strategy that needs other kernels before it, so the graph depends on
// the sizes.
class Planner {
 public:
  Planner(const ir::Graph& graph, Target target);

  const ir::Graph& graph() const { return graph_; }  // as the user gave it
  const Target& target() const { return target_; }
  const PlannedGraph& smallest() const { return smallest_; }  // that of the first size class
  bool varies_with_sizes() const { return varies_; }
  const PlannedGraph& at(const Sizes& sizes) const;

  // One whose temporaries are enough for any sizes up to these.
  const PlannedGraph& largest_up_to(const Sizes& sizes) const;

 private:
  using ByClass = std::array<Decoded, kTokenClasses.size()>;

  std::map<ir::NodeId, ByClass> decodings_by_class() const;
  bool varies() const;
  int class_of(ir::NodeId matmul, const Sizes& sizes) const;

  // pick(matmul, its ByClass) gives what to decode.
  template <class Pick>
  const PlannedGraph& with(Pick pick) const;

  ir::Graph graph_;
  Target target_;
  std::map<ir::NodeId, ByClass> by_class_;
  mutable OnceMap<Decodings, PlannedGraph> graphs_;
  bool varies_;
  const PlannedGraph& smallest_;
};

}  // namespace qfuse::plan
