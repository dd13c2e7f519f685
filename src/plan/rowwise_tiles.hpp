#pragma once

#include "plan/segments.hpp"
#include "plan/target.hpp"

namespace qfuse::plan {

// Below this many elements, a large tile would leave SMs idle.
constexpr std::int64_t kSmallRowwiseElements = 1 << 23;

enum RowwiseClass { Small, Large };

// Its name in tuning files.
std::string describe_rowwise(const ir::Graph& graph, const Segment& segment, bool small);

// The architecture's tile, fitted to the segment and to these fields.
TileChoice fit_rowwise_tile(const ir::Graph& graph, const Segment& segment, bool small,
                            const Architecture& arch, const TileOverrides& overrides);

// Forced fields come first, then tuning.
TileChoice choose_rowwise_tile(const ir::Graph& graph, const Segment& segment, bool small,
                               const Target& target);

}  // namespace qfuse::plan
