#include "plan/planner.hpp"

#include <algorithm>

#include "formats/dtypes.hpp"

namespace qfuse::plan {

std::vector<KernelPlan> PlannedGraph::kernels(const Sizes& sizes) const {
  std::vector<KernelPlan> plans;
  plans.reserve(segmentation.segments.size());
  for (const Segment& segment : segmentation.segments) {
    plans.push_back(plan_kernel(plans.size(), work_of(graph, segment, sizes).size_class));
  }
  return plans;
}

template <class Pick>
const PlannedGraph& Planner::with(Pick pick) const {
  Decodings decodings;
  for (const auto& [id, by_class] : by_class_) decodings[id] = pick(id, by_class);
  return graphs_.get(decodings, [&] {
    ir::Graph graph = with_decoded_operands(graph_, decodings);
    Segmentation segmentation = segment_graph(graph, target_.options.fuse);
    return PlannedGraph{std::move(graph), std::move(segmentation), target_};
  });
}

Planner::Planner(const ir::Graph& graph, Target target)
    : graph_(graph),
      target_(std::move(target)),
      by_class_(decodings_by_class()),
      varies_(varies()),
      smallest_(with([](ir::NodeId /*id*/, const ByClass& by_class) { return by_class[0]; })) {}

std::map<ir::NodeId, Planner::ByClass> Planner::decodings_by_class() const {
  std::map<ir::NodeId, ByClass> all;
  for (ir::NodeId id = 0; id < graph_.size(); ++id) {
    if (!is_matmul(graph_[id].op)) continue;
    for (int i = 0; i < std::ssize(kTokenClasses); ++i) {
      all[id].at(i) = decoded_operands(problem_of(graph_, graph_[id], i), target_);
    }
  }
  return all;
}

bool Planner::varies() const {
  return std::ranges::any_of(by_class_, [](const auto& each) {
    return std::ranges::min(each.second) != std::ranges::max(each.second);
  });
}

int Planner::class_of(ir::NodeId matmul, const Sizes& sizes) const {
  const Extents shape = ir::resolve(graph_[matmul].type.shape, sizes);
  return token_class(element_count(shape) / shape.back());
}

const PlannedGraph& Planner::at(const Sizes& sizes) const {
  if (!varies_) return smallest_;
  return with(
      [&](ir::NodeId id, const ByClass& by_class) { return by_class.at(class_of(id, sizes)); });
}

const PlannedGraph& Planner::largest_up_to(const Sizes& sizes) const {
  if (!varies_) return smallest_;
  return with([&](ir::NodeId id, const ByClass& by_class) {
    return std::ranges::max(std::span(by_class).first(class_of(id, sizes) + 1));
  });
}

}  // namespace qfuse::plan
