#include "plan/plan.hpp"

#include <algorithm>
#include <limits>

#include "formats/dtypes.hpp"
#include "formats/faults.hpp"
#include "ir/typing.hpp"
#include "layout/swizzle.cuh"
#include "plan/mma_rules.hpp"
#include "plan/rowwise_tiles.hpp"

namespace qfuse::plan {
namespace {

using device::ceil_div;
using ir::Op;

enum RowwiseClass { Small, Large };

// The most atoms of padding that one warp should have to zero.
constexpr int kPaddingAtomsPerWarp = 4;

// The atoms in which a kernel's scales may have rows of padding.
std::int64_t padded_atoms(const ir::Graph& graph, const Segment& segment) {
  if (!segment.anchor) return 0;
  const ir::Node& anchor = graph[*segment.anchor];
  const std::optional<Format>& format = anchor.type.format;
  if (anchor.op != Op::GroupScales && (!format || format->layout == ScaleLayout::Linear)) return 0;
  return graph.group_count(anchor) * ceil_div(graph.scale_columns(anchor), device::kAtomColumns);
}

struct BlockCounter {
  const ir::Graph& graph;
  const KernelPlan& kernel;
  const Work& work;

  std::int64_t tiles_with_data(const RowwiseTile& tile) const {
    const Segment& segment = *kernel.segment;
    if (segment.helper == Helper::PresetGlobalScale) return 1;
    if (segment.helper == Helper::NestScales) {
      // Even an empty tensor has a nested offset and a map to write.
      const std::int64_t scales = ceil_div(work.elements, block_size(graph[*segment.anchor].type));
      return std::max<std::int64_t>(1, ceil_div(scales, tile.elements()));
    }
    if (segment.by_rows) return ceil_div(work.rows, tile.threads() / tile.row_threads);
    return ceil_div(work.elements, tile.elements());
  }

  std::int64_t operator()(const RowwiseTile& tile) const {
    const std::int64_t tiles =
        std::max(tiles_with_data(tile),
                 ceil_div(padded_atoms(graph, *kernel.segment), kPaddingAtomsPerWarp * tile.warps));
    if (tile.blocks_per_sm == 0) return tiles;
    return std::min(tiles, std::int64_t{tile.blocks_per_sm} * kernel.sm_count);
  }

  std::int64_t operator()(const SimtTile& tile) const {
    return ceil_div(work.rows, tile.m) * ceil_div(kernel.segment->shape.back().constant, tile.n);
  }

  std::int64_t operator()(const MmaTile& tile) const {
    // The copy engine counts rows in 32 bits.
    if (work.rows > std::numeric_limits<std::int32_t>::max()) {
      fail("matmul: x has {} rows; allowed: up to 2^31 - 1", work.rows);
    }
    return ceil_div(work.rows, tile.m) * tile.blocks_n * tile.split_k;
  }
};

// A kernel reads row 0 in place of a bad one, and counts grouped rows in 32 bits.
void check_indexed_rows(const ir::Graph& graph, const Segment& segment, const Sizes& sizes) {
  const auto rows_of = [&](ir::NodeId id) { return ir::resolve(graph[id].type.shape[0], sizes); };
  for (ir::NodeId id : segment.computed) {
    if (graph[id].op == Op::Dequantize &&
        graph[graph[id].operands[0]].type.format->layout != ScaleLayout::Linear &&
        rows_of(id) > ir::kMaxIndexedSize) {
      fail("dequantize: there are {} rows; swizzled scales may have 2^30", rows_of(id));
    }
    for (; is_view(graph[id].op); id = graph[id].operands[0]) {
      if (graph[id].op == Op::Gather && rows_of(id) > 0 && rows_of(graph[id].operands[0]) == 0) {
        throw_if_faulty(device::Fault::RowIndex);
      }
    }
  }
}

MatmulProblem matmul_problem(const ir::Graph& graph, const Segment& segment, int size_class) {
  const std::vector<ir::NodeId>& operands = graph[*segment.anchor].operands;
  const ir::Type& weight = graph[operands[1]].type;
  return {.most_tokens = kTokenClasses.at(size_class),
          .n = static_cast<int>(weight.shape[0].constant),
          .k = static_cast<int>(weight.shape[1].constant),
          .activation = graph[operands[0]].type.dtype,
          .format = weight.format,
          .weight_dtype = weight.dtype,
          .matrices = static_cast<int>(segment.anchors().size())};
}

}  // namespace

Work work_of(const ir::Graph& graph, const Segment& segment, const Sizes& sizes) {
  thread_local Extents extents;
  ir::resolve_into(segment.shape, sizes, extents);
  const std::int64_t elements = element_count(extents);
  const std::int64_t rows = elements == 0 || extents.empty() ? elements : elements / extents.back();
  check_indexed_rows(graph, segment, sizes);
  if (is_anchored_by(graph, segment, Op::Matmul)) {
    const auto* const found =
        std::lower_bound(kTokenClasses.begin(), kTokenClasses.end() - 1, rows);
    return {elements, rows, static_cast<int>(found - kTokenClasses.begin())};
  }
  const std::int64_t atoms = padded_atoms(graph, segment);
  if (atoms > 0 && std::max(rows, atoms) > ir::kMaxIndexedSize) {
    fail("{}: the shape {} is too large; swizzled scales may have 2^30 rows and 2^30 padded atoms",
         info(graph[*segment.anchor].op).name, extents);
  }
  return {elements, rows, elements < kSmallRowwiseElements ? Small : Large};
}

KernelPlan plan_kernel(const ir::Graph& graph, const Segment& segment, int index, int size_class,
                       const Architecture& arch, const CompileOptions& options) {
  std::string_view op = segment.by_rows ? "rows" : "pointwise";
  if (segment.anchor) op = info(graph[*segment.anchor].op).name;
  if (segment.helper) op = name_of(*segment.helper);
  const auto plan_with = [&](TileChoice choice) {
    return KernelPlan{.segment = &segment,
                      .name = fmt::format("qfuse_{}_{}", op, index),
                      .tile = choice.tile,
                      .why = std::move(choice.why),
                      .sm_count = arch.sm_count};
  };
  if (!is_anchored_by(graph, segment, Op::Matmul)) {
    return plan_with(
        choose_rowwise_tile(graph, segment, size_class == Small, arch, options.rowwise_tile));
  }
  const MatmulProblem problem = matmul_problem(graph, segment, size_class);
  KernelPlan kernel = plan_with(choose_matmul_tile(problem, arch, options));
  kernel.most_tokens = problem.most_tokens;
  if (const auto* const mma = std::get_if<MmaTile>(&kernel.tile)) {
    kernel.resident_blocks = mma->blocks_per_sm;
    kernel.shared_bytes = reserved_shared_bytes(*mma, problem, arch);
    kernel.cluster = mma->split_k;
    kernel.needs_sm90 = needs_sm90(*mma);
  }
  return kernel;
}

LaunchShape launch_shape(const ir::Graph& graph, const KernelPlan& kernel, const Work& work) {
  const std::int64_t blocks = work.elements == 0 && !kernel.segment->helper
                                  ? 0
                                  : std::visit(BlockCounter{graph, kernel, work}, kernel.tile);
  if (blocks > std::numeric_limits<std::int32_t>::max()) {
    fail("{} would need {} thread blocks; a launch may have 2^31 - 1", kernel.name, blocks);
  }
  return {.blocks = static_cast<unsigned>(blocks),
          .threads = static_cast<unsigned>(threads_of(kernel.tile)),
          .shared_bytes = static_cast<unsigned>(kernel.shared_bytes),
          .cluster = static_cast<unsigned>(kernel.cluster)};
}

}  // namespace qfuse::plan
