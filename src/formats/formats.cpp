#include "formats/formats.hpp"

#include <bit>

#include "formats/dtypes.hpp"
#include "layout/swizzle.cuh"
#include "support/named.hpp"

namespace qfuse {
namespace {

struct LayoutName {
  ScaleLayout layout;
  std::string_view name;
};

constexpr std::array<LayoutName, 3> kLayouts{{{ScaleLayout::Linear, "linear"},
                                              {ScaleLayout::Swizzled, "swizzled"},
                                              {ScaleLayout::Grouped, "grouped"}}};

}  // namespace

Format nf4(int block) { return format_named("nf4", block); }
Format fp4(int block) { return format_named("fp4", block); }

Format nvfp4(ScaleLayout layout) {
  Format format = format_named("nvfp4");
  format.layout = layout;
  return format;
}

Format format_named(std::string_view name, std::optional<int> block) {
  const FormatInfo& row = row_named(kFormats, name, "format");
  const Format format{row.kind, block.value_or(row.usual_block)};
  check_format(format);
  return format;
}

ScaleLayout scale_layout_named(std::string_view name) {
  return row_named(kLayouts, name, "scale layout").layout;
}

std::string_view name_of(FormatKind kind) { return info(Format{kind}).name; }

std::string_view name_of(ScaleLayout layout) {
  return kLayouts.at(static_cast<std::size_t>(layout)).name;
}

void check_format(Format format) {
  const FormatInfo& row = info(format);
  if (format.block < row.smallest_block || format.block > row.largest_block ||
      !std::has_single_bit(static_cast<unsigned>(format.block))) {
    std::vector<int> allowed;
    for (int block = row.smallest_block; block <= row.largest_block; block *= 2) {
      allowed.push_back(block);
    }
    fail("{} cannot have blocks of {}; allowed: {}", row.name, format.block,
         fmt::join(allowed, ", "));
  }
  if (format.layout != ScaleLayout::Linear && !row.blocks_stay_in_rows) {
    fail("{} cannot have {} scales, because its blocks span rows; allowed: linear, or use nvfp4",
         row.name, name_of(format.layout));
  }
}

std::string describe(Format format) {
  return fmt::format("{}<{}, {}>", name_of(format.kind), format.block, name_of(format.layout));
}

void to_packed_shape(Format format, Extents& shape) {
  if (!info(format).blocks_stay_in_rows) shape.assign(1, element_count(shape));
  shape.back() = device::ceil_div(shape.back(), 2);
}

void to_scales_shape(Format format, std::int64_t groups, Extents& shape) {
  if (!info(format).blocks_stay_in_rows) shape.assign(1, element_count(shape));
  shape.back() = device::ceil_div(shape.back(), format.block);
  if (format.layout == ScaleLayout::Linear) return;
  shape[0] = format.layout == ScaleLayout::Grouped ? device::padded_row_capacity(shape[0], groups)
                                                   : device::round_up(shape[0], device::kAtomRows);
  shape[1] = device::round_up(shape[1], device::kAtomColumns);
}

}  // namespace qfuse
