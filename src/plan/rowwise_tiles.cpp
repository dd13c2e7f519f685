#include "plan/rowwise_tiles.hpp"

#include <algorithm>

#include "formats/formats.hpp"
#include "plan/rowwise_demands.hpp"

namespace qfuse::plan {
namespace {

using device::ceil_div;
using device::kWarpSize;
using ir::Op;

// Enough to fill the SMs while keeping the atomics that join their results few.
constexpr int kReductionBlocksPerSm = 8;

// Every thread block of the kernel that nests statistics reads one sum for each tile.
constexpr int kLeastSummedTile = 8192;

constexpr int kMostPasses = 8;
constexpr int kMostWarps = 32;
constexpr int kUsualRowWarps = 5;  // small thread blocks overlap their loads with others' math
constexpr int kMostBytesInThread = 384;
constexpr int kMostBytesInBlock = 168 << 10;  // of the 256 KB of registers

std::pair<RowwiseTile, std::string_view> starting_tile(Op anchor, const Architecture& arch) {
  if (anchor == Op::GroupedQuantize || anchor == Op::GroupScales)
    return {arch.grouped_tile, "grouped"};
  if (anchor == Op::Quantize) return {arch.quantize_tile, "quantize"};
  RowwiseTile tile = arch.pointwise_tile;
  if (anchor == Op::GlobalScale) {
    tile.m *= 2;  // it only reads, so it has registers to spare
    tile.blocks_per_sm = kReductionBlocksPerSm;
  }
  return {tile, "pointwise"};
}

// Trades passes against the length of a chunk.
void fit_chunk(RowwiseTile& tile, const Demands& demands, std::string& why) {
  tile.k = std::clamp(tile.k, demands.least_k, demands.most_k);
  const bool spans_warps = demands.threads_per_block(tile.k) > kWarpSize;
  if ((demands.costly_scales || spans_warps) && tile.m > 1 && tile.k < demands.most_k) {
    tile.m /= 2;
    tile.k *= 2;
    why += "; longer chunks, so that fewer threads work out each scale";
  } else if (demands.stores_f32 && demands.columns == 0 && tile.k > demands.least_k &&
             demands.block == 1) {
    tile.m = std::min(2 * tile.m, kMostPasses);
    tile.k /= 2;
    why += "; shorter chunks, so that a warp's f32 stores are contiguous";
  }
}

// Gives a long row a thread block of just the size that holds it, if there is one.
void fit_to_row(RowwiseTile& tile, const Demands& demands, bool small) {
  const int granule = std::max(kWarpSize, demands.threads_per_block(tile.k));
  const auto warps = [&] {
    return device::round_up(ceil_div(demands.columns, tile.k * tile.m), granule) / kWarpSize;
  };
  const int most_passes =
      std::min(kMostPasses, kMostBytesInThread / tile.k / std::max(demands.held_bytes, 1));
  while (warps() > (small ? kMostWarps / 2 : kUsualRowWarps) && tile.m < most_passes) ++tile.m;
  if (warps() > kMostWarps ||
      std::int64_t{demands.columns} * demands.held_bytes > kMostBytesInBlock) {
    tile.m = std::min(tile.m, 2);
    tile.warps = kMostWarps / 2;
  } else if (2 * warps() > tile.warps) {
    tile.warps = warps();
  }
}

void check_tile(const RowwiseTile& tile, const Demands& demands) {
  const bool in_range = tile.m >= 1 && tile.m <= kMostPasses && tile.warps >= 1 &&
                        tile.warps <= kMostWarps && tile.k >= demands.least_k &&
                        tile.k <= demands.most_k && tile.blocks_per_sm >= 0;
  const bool holds_row = in_range && demands.columns > 0 && tile.elements() >= demands.columns;
  if (!in_range || !is_power_of_two(tile.k) ||
      !(holds_row || is_power_of_two(tile.m * tile.warps)) ||
      tile.threads() % demands.threads_per_block(tile.k) != 0) {
    fail(
        "the row-wise tile m = {}, k = {}, warps = {}, blocks_per_sm = {} is not allowed: "
        "m (to 8), k ({} to {}) and warps (to 32) are powers of two, and a pass holds whole blocks",
        tile.m, tile.k, tile.warps, tile.blocks_per_sm, demands.least_k, demands.most_k);
  }
}

// Short rows share a thread block.
void share_out_rows(RowwiseTile& tile, const Demands& demands) {
  const int chunks = ceil_div(demands.columns, tile.k);
  const int needed = device::next_power_of_two(
      std::max(ceil_div(chunks, tile.m), demands.threads_per_block(tile.k)));
  tile.row_threads = tile.threads() % needed == 0 ? needed : tile.threads();
  tile.m = std::min(tile.m, ceil_div(chunks, tile.row_threads));
}

}  // namespace

std::string describe_rowwise(const ir::Graph& graph, const Segment& segment, bool small) {
  const auto element_of = [&](ir::NodeId id) {
    const ir::Type& type = graph[id].type;
    return type.format ? describe(*type.format) : std::string(name_of(type.dtype));
  };
  std::vector<std::string> steps(segment.loaded.size());
  std::ranges::transform(segment.loaded, steps.begin(), element_of);
  for (const ir::NodeId id : segment.computed) {
    const ir::Node& node = graph[id];
    if (node.op == Op::Dequantize || is_view(node.op))
      steps.push_back(element_of(node.operands[0]));
    steps.emplace_back(info(node.op).name);
  }
  std::vector<std::string> results(segment.stored.size());
  std::ranges::transform(segment.stored, results.begin(), element_of);
  if (segment.anchor) {
    steps.emplace_back(info(graph[*segment.anchor].op).name);
    results.push_back(element_of(*segment.anchor));
  }
  return fmt::format(
      "{} to {}, {}{}", fmt::join(steps, " "), fmt::join(results, " "), small ? "small" : "large",
      segment.by_rows ? fmt::format(", rows of {}", segment.shape.back().constant) : "");
}

TileChoice fit_rowwise_tile(const ir::Graph& graph, const Segment& segment, bool small,
                            const Architecture& arch, const TileOverrides& overrides) {
  const Op anchor = segment.anchor ? graph[*segment.anchor].op : Op::Cast;
  const Demands demands = demands_of(graph, segment);
  auto [tile, kind] = starting_tile(anchor, arch);
  const char* const origin = arch.measured ? "measured" : "modelled";
  std::string why = fmt::format("{}: {}'s {} tile{}", origin, arch.name, kind,
                                arch.measured ? "" : ", derived from its bandwidth");
  const int inputs_of_16_bits = device::next_power_of_two(demands.streamed_bytes) / 2;
  if (small) {
    tile.m = 1;
    why += "; one pass, as the tensor is small";
  } else if (inputs_of_16_bits > 1) {
    tile.m = std::max(1, tile.m / inputs_of_16_bits);
    why += "; fewer passes, as each loads more";
  }
  fit_chunk(tile, demands, why);
  if (segment.by_rows && (demands.columns % tile.k != 0 || demands.stores_f32)) {
    tile.k = std::min(tile.k, std::max(8, demands.least_k));
  }
  // The warps that a block or a row needs follow from k, also from a forced one.
  tile.k = std::clamp(overridden(tile, overrides).k, demands.least_k, demands.most_k);
  tile.warps = std::max(tile.warps, demands.threads_per_block(tile.k) / kWarpSize);
  if (demands.nested && !small) {
    tile.warps = std::max(tile.warps, kLeastSummedTile / (tile.m * tile.k * kWarpSize));
    why += "; more warps, for fewer sums of scales";
  }
  if (segment.by_rows) {
    fit_to_row(tile, demands, small);
    why += "; fitted to the rows";
  }

  const RowwiseTile forced = overridden(tile, overrides);
  if (std::int64_t{forced.m} * forced.warps < ceil_div(demands.columns, tile.k * kWarpSize)) {
    // The row is streamed, in steps that are a power of two.
    tile.m = device::next_power_of_two(tile.m);
    tile.warps = device::next_power_of_two(tile.warps);
  }
  tile = overridden(tile, overrides);
  if (!overrides.empty()) why += "; with forced fields";
  check_tile(tile, demands);
  if (segment.helper == Helper::PresetGlobalScale)
    return {RowwiseTile{1, 1, 1}, "modelled: one store"};
  if (segment.helper) {
    RowwiseTile own = arch.nest_tile;
    own.summed_elements = tile.elements();
    return {own, fmt::format("{}: {}'s tile for nested statistics", origin, arch.name)};
  }
  if (segment.by_rows) share_out_rows(tile, demands);
  return {tile, why};
}

TileChoice choose_rowwise_tile(const ir::Graph& graph, const Segment& segment, bool small,
                               const Target& target) {
  const auto fit = [&](const TileOverrides& fields) {
    return fit_rowwise_tile(graph, segment, small, target.arch, fields);
  };
  if (!target.options.rowwise_tile.empty()) return fit(target.options.rowwise_tile);
  const Tuned* const tuned = target.tuning.find(describe_rowwise(graph, segment, small),
                                                [&](const Request& request) { fit(request.tile); });
  if (tuned == nullptr) return fit({});
  TileChoice choice = fit(tuned->request.tile);
  if (!segment.helper) choice.why = tuned->why();
  return choice;
}

}  // namespace qfuse::plan
