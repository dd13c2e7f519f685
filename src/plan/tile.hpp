// The tiles of the kernel skeletons, and their fields by the names that plans and options use.
#pragma once

#include <array>
#include <bit>
#include <string>
#include <string_view>
#include <variant>

#include "matmul/large/tile.cuh"
#include "matmul/mma_tile.cuh"
#include "matmul/tcgen05/tile.cuh"
#include "qfuse/options.hpp"
#include "support/named.hpp"

namespace qfuse::plan {

inline bool is_power_of_two(int value) { return std::has_single_bit(static_cast<unsigned>(value)); }

// A thread block takes m passes; in each, its threads take k consecutive elements each.
struct RowwiseTile {
  int m;
  int k;
  int warps;
  int blocks_per_sm = 0;  // if not 0, so many thread blocks loop over the tiles
  // These follow from the rest of the plan.
  int row_threads = 0;      // in a kernel that works by rows, those that share one
  int summed_elements = 0;  // in a helper, the tile of the kernel that it serves

  constexpr int threads() const { return warps * device::kWarpSize; }
  constexpr int elements() const { return m * threads() * k; }
};

// m tokens by n weight rows. Lanes split K.
struct SimtTile {
  int m;
  int n;
  int warp_rows;

  constexpr int warps() const { return n / warp_rows; }
  constexpr int threads() const { return warps() * device::kWarpSize; }
  constexpr int row_blocks(int all_rows) const { return device::ceil_div(all_rows, n); }
};

using device::LargeTile;
using device::MmaTile;
using device::MmaWeights;
using device::Tcgen05Operands;
using device::Tcgen05Tile;
using Tile = std::variant<RowwiseTile, SimtTile, MmaTile, LargeTile, Tcgen05Tile>;

struct TileChoice {
  Tile tile;
  std::string why;
};

template <class T>
struct TileField {
  std::string_view name;
  int T::*member;
};

constexpr std::array<TileField<RowwiseTile>, 4> fields_of(const RowwiseTile& /*tile*/) {
  return {{{"m", &RowwiseTile::m},
           {"k", &RowwiseTile::k},
           {"warps", &RowwiseTile::warps},
           {"blocks_per_sm", &RowwiseTile::blocks_per_sm}}};
}

constexpr std::array<TileField<SimtTile>, 3> fields_of(const SimtTile& /*tile*/) {
  return {{{"m", &SimtTile::m}, {"n", &SimtTile::n}, {"warp_rows", &SimtTile::warp_rows}}};
}

constexpr std::array<TileField<MmaTile>, 13> fields_of(const MmaTile& /*tile*/) {
  return {{{"m", &MmaTile::m},
           {"n", &MmaTile::n},
           {"k", &MmaTile::k},
           {"warps_n", &MmaTile::warps_n},
           {"warps_k", &MmaTile::warps_k},
           {"stages", &MmaTile::stages},
           {"split_k", &MmaTile::split_k},
           {"blocks_n", &MmaTile::blocks_n},
           {"scale_k", &MmaTile::scale_k},
           {"panel_steps", &MmaTile::panel_steps},
           {"prefetch_k", &MmaTile::prefetch_k},
           {"blocks_per_sm", &MmaTile::blocks_per_sm},
           {"tma", &MmaTile::tma}}};
}

constexpr std::array<TileField<LargeTile>, 13> fields_of(const LargeTile& /*tile*/) {
  return {{{"m", &LargeTile::m},
           {"n", &LargeTile::n},
           {"k", &LargeTile::k},
           {"step_k", &LargeTile::step_k},
           {"warpgroups", &LargeTile::warpgroups},
           {"stages", &LargeTile::stages},
           {"weight_stages", &LargeTile::weight_stages},
           {"panel_steps", &LargeTile::panel_steps},
           {"split_k", &LargeTile::split_k},
           {"multicast", &LargeTile::multicast},
           {"prefetch_k", &LargeTile::prefetch_k},
           {"blocks_per_sm", &LargeTile::blocks_per_sm},
           {"tma", &LargeTile::tma}}};
}

constexpr std::array<TileField<Tcgen05Tile>, 6> fields_of(const Tcgen05Tile& /*tile*/) {
  return {{{"m", &Tcgen05Tile::m},
           {"n", &Tcgen05Tile::n},
           {"k", &Tcgen05Tile::k},
           {"mma_k", &Tcgen05Tile::mma_k},
           {"stages", &Tcgen05Tile::stages},
           {"accumulators", &Tcgen05Tile::accumulators}}};
}

// These follow from the format, and cannot be forced.
constexpr std::array<TileField<Tcgen05Operands>, 3> fields_of(const Tcgen05Operands& /*weights*/) {
  return {{{"count", &Tcgen05Operands::count},
           {"bits", &Tcgen05Operands::bits},
           {"scale_block", &Tcgen05Operands::scale_block}}};
}

constexpr std::array<TileField<MmaWeights>, 6> fields_of(const MmaWeights& /*weights*/) {
  return {{{"count", &MmaWeights::count},
           {"bits", &MmaWeights::bits},
           {"table_bytes", &MmaWeights::table_bytes},
           {"scale_bytes", &MmaWeights::scale_bytes},
           {"zero_point_bytes", &MmaWeights::zero_point_bytes},
           {"column_k", &MmaWeights::column_k}}};
}

template <class T>
T overridden(T tile, const TileOverrides& overrides) {
  const auto fields = fields_of(tile);
  for (const auto& [name, value] : overrides) {
    tile.*row_named(fields, name, "tile field").member = value;
  }
  return tile;
}

// What forces this very tile.
inline TileOverrides all_fields(const Tile& tile) {
  TileOverrides fields;
  std::visit(
      [&](const auto& each) {
        for (const auto& field : fields_of(each)) fields.emplace(field.name, each.*field.member);
      },
      tile);
  return fields;
}

inline int threads_of(const Tile& tile) {
  return std::visit([](const auto& each) { return each.threads(); }, tile);
}

}  // namespace qfuse::plan
