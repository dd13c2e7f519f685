#pragma once

#include "plan/architecture.hpp"
#include "plan/segments.hpp"

namespace qfuse::plan {

// Below this many elements, a large tile would leave SMs idle.
constexpr std::int64_t kSmallRowwiseElements = 1 << 23;

TileChoice choose_rowwise_tile(const ir::Graph& graph, const Segment& segment, bool small,
                               const Architecture& arch, const TileOverrides& overrides);

}  // namespace qfuse::plan
