#include "plan/rowwise_tiles.hpp"

#include <algorithm>
#include <bit>

#include "formats/formats.hpp"
#include "layout/swizzle.cuh"

namespace qfuse::plan {
namespace {

using ir::Op;

// Enough to fill the SMs while keeping the atomics that join their results few.
constexpr int kReductionBlocksPerSm = 8;

bool is_power_of_two_in(int value, int least, int most) {
  return value >= least && value <= most && std::has_single_bit(static_cast<unsigned>(value));
}

// A chunk lies within one block of every quantized tensor that the kernel reads or writes.
int largest_chunk(const ir::Graph& graph, const Segment& segment, std::optional<Format> written) {
  int largest = std::min(32, written.value_or(Format{}).block);
  for (const ir::NodeId id : segment.computed) {
    if (graph[id].op != Op::Dequantize) continue;
    largest = std::min(largest, graph[graph[id].operands[0]].type.format->block);
  }
  return largest;
}

// What one thread holds for each element in flight.
std::size_t loaded_bytes(const ir::Graph& graph, const Segment& segment) {
  std::size_t bytes = 0;
  for (const ir::NodeId id : segment.loaded) {
    if (graph[id].type.shape != segment.shape) continue;  // broadcast values come from the cache
    bytes += size_of(graph[id].type.dtype);
  }
  return bytes;
}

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

void check_tile(const RowwiseTile& tile, int most_k, int block) {
  if (!is_power_of_two_in(tile.m, 1, 8) || !is_power_of_two_in(tile.warps, 1, 32) ||
      !is_power_of_two_in(tile.k, 8, most_k) || tile.k * tile.threads() < block ||
      tile.blocks_per_sm < 0) {
    fail(
        "the row-wise tile m = {}, k = {}, warps = {}, blocks_per_sm = {} is not allowed: "
        "m (to 8), k (8 to {}) and warps (to 32) are powers of two, "
        "and a pass holds a whole block",
        tile.m, tile.k, tile.warps, tile.blocks_per_sm, most_k);
  }
}

}  // namespace

TileChoice choose_rowwise_tile(const ir::Graph& graph, const Segment& segment, bool small,
                               const Architecture& arch, const TileOverrides& overrides) {
  const Op anchor = segment.anchor ? graph[*segment.anchor].op : Op::Cast;
  const std::optional<Format> format =
      segment.anchor ? graph[*segment.anchor].type.format : std::nullopt;
  auto [tile, kind] = starting_tile(anchor, arch);
  std::string why = fmt::format("{}'s {} tile, {}", arch.name, kind,
                                arch.measured ? "measured" : "derived from its bandwidth");
  const auto inputs_of_16_bits = static_cast<int>(std::bit_ceil(loaded_bytes(graph, segment)) / 2);
  if (small) {
    tile.m = 1;
    why += "; one pass, as the tensor is small";
  } else if (inputs_of_16_bits > 1) {
    tile.m = std::max(1, tile.m / inputs_of_16_bits);
    why += "; fewer passes, as each loads more";
  }
  const int most_k = largest_chunk(graph, segment, format);
  const int block = format ? format->block : 0;
  tile.k = std::min(tile.k, most_k);
  tile.warps = std::max(tile.warps, block / tile.k / device::kWarpSize);

  tile = overridden(tile, overrides);
  if (!overrides.empty()) why += "; with forced fields";
  check_tile(tile, most_k, block);
  if (anchor == Op::GroupScales) {
    tile.k = segment.shape[1].constant % device::kAtomColumns == 0 ? device::kAtomColumns : 1;
  }
  return {tile, why};
}

}  // namespace qfuse::plan
