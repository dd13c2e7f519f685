// Cuts a graph into kernels. The cut does not depend on sizes or on the GPU.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace qfuse::plan {

// One kernel's share of the graph. All lists are in graph order.
struct Segment {
  Shape shape;                        // of the index space
  std::optional<ir::NodeId> anchor;   // its one op that is not elementwise
  std::vector<ir::NodeId> loaded;     // plain values read from memory, element by element
  std::vector<ir::NodeId> computed;   // elementwise ops, views and reductions, in registers
  std::vector<ir::NodeId> stored;     // plain values written to memory, by element or by row
  std::optional<ir::NodeId> grouped;  // a node with the offsets that all its grouped scales share
  bool by_rows = false;               // whether a row's threads work together
  bool nests = false;  // a copy of the segment before, that only quantizes that one's scales
};

struct Segmentation {
  std::vector<Segment> segments;        // in launch order
  std::vector<ir::Buffer> temporaries;  // written, but no output
};

Segmentation segment_graph(const ir::Graph& graph, bool fuse);

bool quantizes_whole_rows(const ir::Node& node);

bool is_anchored_by(const ir::Graph& graph, const Segment& segment, ir::Op op);

}  // namespace qfuse::plan
