// Cuts a graph into kernels. The cut does not depend on sizes or on the GPU.
#pragma once

#include <optional>
#include <vector>

#include "plan/temporaries.hpp"

namespace qfuse::plan {

// The small kernels that an anchor needs before or after its own.
enum class Helper { PresetGlobalScale, NestScales };

inline std::string_view name_of(Helper helper) {
  constexpr std::array kNames{"preset_global_scale", "nest_scales"};
  return kNames.at(static_cast<std::size_t>(helper));
}

// One kernel's share of the graph. All lists are in graph order.
struct Segment {
  Shape shape;                          // of the index space
  std::optional<ir::NodeId> anchor;     // its one op that is not elementwise
  std::vector<ir::NodeId> loaded{};     // plain values read from memory, element by element
  std::vector<ir::NodeId> computed{};   // elementwise ops, views and reductions, in registers
  std::vector<ir::NodeId> stored{};     // plain values written to memory, by element or by row
  std::optional<ir::NodeId> grouped{};  // a node with the offsets that all its grouped scales share
  bool by_rows = false;                 // whether a row's threads work together
  std::optional<Helper> helper{};       // if set, the rest describes the segment that it serves
  std::optional<ir::NodeId> twin{};     // a second matmul of the anchor's x, by weights of its type
  std::optional<ir::NodeId> decoded{};  // the anchor's result as a matmul reads it, stored as well

  std::vector<ir::NodeId> anchors() const {
    if (twin) return {*anchor, *twin};
    return anchor ? std::vector{*anchor} : std::vector<ir::NodeId>{};
  }
};

struct Segmentation {
  std::vector<Segment> segments;       // in launch order
  std::vector<Temporary> temporaries;  // written, but no output
};

Segmentation segment_graph(const ir::Graph& graph, bool fuse);

bool multiplies(const ir::Graph& graph, const Segment& segment);
bool is_anchored_by(const ir::Graph& graph, const Segment& segment, ir::Op op);

}  // namespace qfuse::plan
