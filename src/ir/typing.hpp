#pragma once

#include "ir/graph.hpp"

namespace qfuse::ir {

constexpr std::int64_t kMaxGroups = 4096;          // their offsets are kept in shared memory
constexpr std::int64_t kMaxIndexedSize = 1 << 30;  // rows and columns that kernels count in i32
constexpr std::size_t kMaxRank = 8;
constexpr std::size_t kMaxSymbolBytes = 256;  // each op has a copy
constexpr int kMaxViewDepth = 32;

// The type of a node that is about to join `graph`. A refusal names the op.
Type checked_type(const Graph& graph, const Node& node);

}  // namespace qfuse::ir
