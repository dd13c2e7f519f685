#include "plan/plan.hpp"

#include <algorithm>
#include <limits>

#include "formats/dtypes.hpp"
#include "formats/faults.hpp"
#include "ir/typing.hpp"
#include "layout/offsets.cuh"
#include "plan/large_tiles.hpp"
#include "plan/mma_rules.hpp"
#include "plan/rowwise_tiles.hpp"

namespace qfuse::plan {
namespace {

using device::ceil_div;
using ir::Op;

constexpr std::int64_t kMostBlocks = std::numeric_limits<std::int32_t>::max();

// The most atoms of padding that one warp should have to zero.
constexpr int kPaddingAtomsPerWarp = 4;

// The atoms in which a kernel's scales may have rows of padding.
std::int64_t padded_atoms(const ir::Graph& graph, const Segment& segment) {
  if (!segment.anchor) return 0;
  const ir::Node& anchor = graph[*segment.anchor];
  const std::optional<Format>& format = anchor.type.format;
  if (anchor.op != Op::GroupScales && (!format || format->layout == ScaleLayout::Linear)) return 0;
  const Shape& shape = anchor.type.shape;
  const std::int64_t groups = shape.size() == 3 ? shape[0].constant : graph.group_count(anchor);
  return groups * ceil_div(graph.scale_columns(anchor), device::kAtomColumns);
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
    if (is_anchored_by(graph, segment, Op::GroupScales)) {
      const ir::Node& anchor = graph[*segment.anchor];
      return device::relayout_units(work.rows, graph.group_count(anchor),
                                    graph.scale_columns(anchor));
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

  std::int64_t operator()(const SimtTile& tile) const { return most_patches(tile); }

  std::int64_t operator()(const MmaTile& tile) const {
    return token_blocks(tile.m) * tile.blocks_n * tile.split_k;
  }

  std::int64_t operator()(const LargeTile& tile) const {
    const std::int64_t blocks = most_patches(tile) * tile.cluster();
    if (tile.split_k > 1 || blocks > kMostBlocks) return blocks;
    const int resident = kernel.sm_count * tile.blocks_per_sm / tile.cluster() * tile.cluster();
    return std::min<std::int64_t>(blocks * tile.slices(), std::max(resident, tile.cluster()));
  }

  std::int64_t operator()(const Tcgen05Tile& tile) const {
    const std::int64_t patches = most_patches(tile);
    return patches > kMostBlocks ? patches : std::min<std::int64_t>(patches, kernel.sm_count);
  }

  template <class MatmulTile>
  std::int64_t most_patches(const MatmulTile& tile) const {
    return token_blocks(tile.m) *
           tile.row_blocks(static_cast<int>(kernel.segment->shape.back().constant));
  }

  // Enough for any offsets. The rows that they leave over are one more group.
  std::int64_t token_blocks(int tokens) const {
    const ir::Node& matmul = graph[*kernel.segment->anchor];
    const std::int64_t groups = matmul.offsets ? graph.group_count(matmul) + 1 : 1;
    return std::min(work.rows, (work.rows + groups * (tokens - 1)) / tokens);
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
        throw_if_faulty(device::Fault::GatherIndex);
      }
    }
  }
}

// The copy engine and the offsets count rows in 32 bits.
void check_matmul_rows(const ir::Node& matmul, std::int64_t rows) {
  if (rows > (matmul.offsets ? ir::kMaxIndexedSize : std::numeric_limits<std::int32_t>::max())) {
    fail("{}: x has {} rows; allowed: up to {}", info(matmul.op).name, rows,
         matmul.offsets ? "2^30" : "2^31 - 1");
  }
}

// There is no conversion to bf16. With many tokens it saves little, and takes registers.
bool converts_fp4(const MatmulProblem& problem, Strategy strategy) {
  return problem.format && info(*problem.format).device_code == "E2m1Code" &&
         (strategy == Strategy::Simt ||
          (strategy == Strategy::Mma && problem.activation == DType::F16));
}

// Reserves so much shared memory that no further block fits an SM.
template <class TensorCoreTile>
void reserve(KernelPlan& kernel, const TensorCoreTile& tile, int k, const Architecture& arch) {
  kernel.resident_blocks = tile.blocks_per_sm;
  kernel.shared_bytes =
      std::max(tile.shared_bytes(k), arch.shared_bytes_each(tile.blocks_per_sm + 1) + 1024);
  kernel.cluster = tile.cluster();
}

}  // namespace

Work work_of(const ir::Graph& graph, const Segment& segment, const Sizes& sizes) {
  thread_local Extents extents;
  ir::resolve_into(segment.shape, sizes, extents);
  const std::int64_t elements = element_count(extents);
  const std::int64_t rows = elements == 0 || extents.empty() ? elements : elements / extents.back();
  check_indexed_rows(graph, segment, sizes);
  if (multiplies(graph, segment)) {
    check_matmul_rows(graph[*segment.anchor], rows);
    return {elements, rows, token_class(rows)};
  }
  const std::int64_t atoms = padded_atoms(graph, segment);
  if (atoms > 0 && std::max(rows, atoms) > ir::kMaxIndexedSize) {
    fail("{}: the shape {} is too large; swizzled scales may have 2^30 rows and 2^30 padded atoms",
         info(graph[*segment.anchor].op).name, extents);
  }
  return {elements, rows, elements < kSmallRowwiseElements ? Small : Large};
}

KernelPlan plan_kernel(const ir::Graph& graph, const Segment& segment, int index, int size_class,
                       const Target& target) {
  const Architecture& arch = target.arch;
  std::string_view op = segment.by_rows ? "rows" : "pointwise";
  if (segment.anchor) op = info(graph[*segment.anchor].op).name;
  if (segment.helper) op = name_of(*segment.helper);
  const auto plan_with = [&](TileChoice choice) {
    return KernelPlan{.segment = &segment,
                      .name = fmt::format("qfuse_{}_{}", op, index),
                      .tile = choice.tile,
                      .why = std::move(choice.why),
                      .sm_count = arch.sm_count,
                      .native_conversions = target.native_conversions};
  };
  if (!multiplies(graph, segment)) {
    return plan_with(choose_rowwise_tile(graph, segment, size_class == Small, target));
  }
  const MatmulProblem problem = problem_of(graph, graph[*segment.anchor], size_class)
                                    .with_matrices(static_cast<int>(segment.anchors().size()));
  KernelPlan kernel = plan_with(choose_matmul_tile(problem, target));
  kernel.most_tokens = problem.most_tokens;
  kernel.native_conversions &= converts_fp4(problem, strategy_of(kernel.tile));
  const auto k = static_cast<int>(
      graph[graph[*segment.anchor].operands[1]].type.shape.back().constant);  // with any padding
  if (const auto* const mma = std::get_if<MmaTile>(&kernel.tile)) {
    reserve(kernel, *mma, k, arch);
    kernel.needs_sm90 = needs_sm90(*mma);
  } else if (const auto* const large = std::get_if<LargeTile>(&kernel.tile)) {
    reserve(kernel, *large, k, arch);
    kernel.needs_sm90 = needs_sm90(*large);
  } else if (const auto* const tcgen05 = std::get_if<Tcgen05Tile>(&kernel.tile)) {
    reserve(kernel, *tcgen05, k, arch);
  }
  return kernel;
}

std::string_view strategy_name(const Tile& tile) {
  return std::holds_alternative<RowwiseTile>(tile) ? "rowwise" : name_of(strategy_of(tile));
}

LaunchShape launch_shape(const ir::Graph& graph, const KernelPlan& kernel, const Work& work) {
  const std::int64_t blocks = work.elements == 0 && !kernel.segment->helper
                                  ? 0
                                  : std::visit(BlockCounter{graph, kernel, work}, kernel.tile);
  if (blocks > kMostBlocks) {
    fail("{} would need {} thread blocks; a launch may have 2^31 - 1", kernel.name, blocks);
  }
  return {.blocks = static_cast<unsigned>(blocks),
          .threads = static_cast<unsigned>(threads_of(kernel.tile)),
          .shared_bytes = static_cast<unsigned>(kernel.shared_bytes),
          .cluster = static_cast<unsigned>(kernel.cluster)};
}

}  // namespace qfuse::plan
