// The values that pass between kernels.
#pragma once

#include <span>

#include "ir/graph.hpp"

namespace qfuse::plan {

struct Segment;

struct Temporary {
  ir::Buffer buffer;
  std::optional<ir::Buffer>
      in_place_of{};  // an earlier one of its type, which no kernel still reads
};

// In the order in which they are written.
std::vector<Temporary> temporaries_of(const ir::Graph& graph, std::span<const Segment> segments);

}  // namespace qfuse::plan
