#pragma once

#include <string>
#include <vector>

#include "plan/matmul_tiles.hpp"
#include "plan/segments.hpp"

namespace qfuse::plan {

// How much a segment has to do, once the sizes are known.
struct Work {
  std::int64_t elements;
  std::int64_t rows;  // all dimensions but the last
  int size_class;     // all sizes of one class share a kernel
};

constexpr int kMaxSizeClasses = kTokenClasses.size();

struct KernelPlan {
  const Segment* segment;
  std::string name;
  Tile tile;
  std::string why;
  int sm_count;
  int resident_blocks = 0;  // that the compiler must leave registers for; 0 for no bound
  int shared_bytes = 0;     // of dynamic shared memory
  int cluster = 1;
  bool needs_sm90 = false;
  bool native_conversions = false;
  std::int64_t most_tokens = 0;  // of a matmul
};

struct LaunchShape {
  unsigned blocks;  // 0 if there is nothing to do
  unsigned threads;
  unsigned shared_bytes;
  unsigned cluster;
};

Work work_of(const ir::Graph& graph, const Segment& segment, const Sizes& sizes);

KernelPlan plan_kernel(const ir::Graph& graph, const Segment& segment, int index, int size_class,
                       const Target& target);

// "rowwise", or a matmul's.
std::string_view strategy_name(const Tile& tile);

LaunchShape launch_shape(const ir::Graph& graph, const KernelPlan& kernel, const Work& work);

std::string plan_to_json(const ir::Graph& graph, const std::vector<KernelPlan>& kernels,
                         const Architecture& arch, const Sizes& sizes, std::size_t workspace_bytes);

}  // namespace qfuse::plan
