#include "plan/temporaries.hpp"

#include <algorithm>
#include <map>

#include "plan/segments.hpp"

namespace qfuse::plan {
namespace {

using ir::NodeId;

std::vector<NodeId> written_by(const ir::Graph& graph, const Segment& segment) {
  std::vector<NodeId> ids = segment.stored;
  if (segment.anchor && !multiplies(graph, segment)) ids.push_back(*segment.anchor);
  if (segment.decoded) ids.push_back(*segment.decoded);
  return ids;
}

// For each node, a kernel after which none touches it.
std::vector<std::size_t> last_kernels(const ir::Graph& graph, std::span<const Segment> segments) {
  std::vector<std::size_t> last(graph.size());
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const Segment& segment = segments[i];
    for (const auto& ids : {segment.loaded, written_by(graph, segment)}) {
      for (const NodeId id : ids) last[id] = i;
    }
    for (const auto& ids : {segment.computed, segment.anchors()}) {
      for (const NodeId id : ids) {
        for (const NodeId operand : all_operands(graph[id]))
          last[graph.base_of(operand)] = last[operand] = i;
      }
    }
  }
  // These are also read by way of the values that they belong to.
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].global_scale) last[*graph[id].global_scale] = segments.size();
    if (graph[id].nested_offset) last[*graph[id].nested_offset] = segments.size();
  }
  return last;
}

// Buffers of one type, part and number of groups have one size, whatever the symbols stand for.
using SizeKey = std::tuple<std::string, Part, std::int64_t>;

std::vector<Part> temporary_parts(const ir::Graph& graph, NodeId id) {
  const std::optional<Format>& format = graph[id].type.format;
  std::vector<Part> parts;
  if (!graph.is_output(id)) parts = format ? parts_of(*format) : std::vector{Part::Data};
  if (format && format->nested) parts.insert(parts.end(), {Part::PlainScales, Part::TileSums});
  return parts;
}

}  // namespace

std::vector<Temporary> temporaries_of(const ir::Graph& graph, std::span<const Segment> segments) {
  const std::vector<std::size_t> last = last_kernels(graph, segments);
  std::map<SizeKey, std::multimap<std::size_t, ir::Buffer>> places;  // by their last kernel
  std::vector<bool> is_placed(graph.size());
  std::vector<Temporary> temporaries;
  for (std::size_t i = 0; i < segments.size(); ++i) {
    for (const NodeId id : written_by(graph, segments[i])) {
      if (is_placed[id]) continue;  // by its helper
      is_placed[id] = true;
      const ir::Node& node = graph[id];
      for (const Part part : temporary_parts(graph, id)) {
        auto& alike = places[{describe(node.type), part, graph.group_count(node)}];
        Temporary& temporary = temporaries.emplace_back(Temporary{{id, part}});
        const auto first = alike.begin();
        if (first != alike.end() && first->first < i &&
            graph[first->second.node].type == node.type) {
          temporary.in_place_of = alike.extract(first).mapped();
        }
        alike.emplace(last[id], temporary.in_place_of.value_or(temporary.buffer));
      }
    }
  }
  return temporaries;
}

}  // namespace qfuse::plan
