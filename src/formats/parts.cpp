#include "formats/parts.hpp"

#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "formats/nested.cuh"
#include "layout/offsets.cuh"

namespace qfuse {
namespace {

using device::ceil_div;

constexpr int kSmallestTile = 256;  // one warp's elements in one pass

void to_scales_shape(Format format, std::int64_t groups, Extents& shape) {
  shape.back() = ceil_div(shape.back(), block_size(format, shape.back()));
  if (format.layout == ScaleLayout::Linear) return;
  std::int64_t& rows = shape.end()[-2];
  rows = format.layout == ScaleLayout::Grouped ? device::padded_row_capacity(rows, groups)
                                               : device::round_up(rows, device::kAtomRows);
  shape.back() = device::round_up(shape.back(), device::kAtomColumns);
}

}  // namespace

std::vector<Part> parts_of(Format format) {
  if (has_zero_points(format)) return {Part::Data, Part::Scales, Part::ZeroPoints};
  if (!format.nested) return {Part::Data, Part::Scales};
  return {Part::Data, Part::Scales, Part::NestedScales, Part::NestedOffset, Part::NestedMap};
}

DType dtype_of(Format format, Part part) {
  if (part == Part::Data) return DType::U8;
  if (part == Part::ZeroPoints) {
    return format.float_zero_points ? format.scale_dtype.value() : DType::U8;
  }
  if (part != Part::Scales) return DType::F32;
  if (info(format).family == Family::Integer) return format.scale_dtype.value();
  return info(format).family == Family::Absmax && !format.nested ? DType::F32 : DType::U8;
}

void to_part_shape(Format format, Part part, std::int64_t groups, Extents& shape) {
  if (!info(format).blocks_stay_in_rows()) shape.assign(1, element_count(shape));
  std::int64_t& last = shape.back();
  switch (part) {
    case Part::Data: last = ceil_div(last, 8 / info(format).bits); return;
    case Part::NestedScales: last = ceil_div(last, format.block * device::Nesting::kBlock); return;
    case Part::NestedOffset: last = 1; return;
    case Part::NestedMap: last = device::DynamicCode::kCodes; return;
    case Part::TileSums: last = ceil_div(last, kSmallestTile); return;
    case Part::Scales:
    case Part::ZeroPoints:
    case Part::PlainScales: return to_scales_shape(format, groups, shape);
  }
}

}  // namespace qfuse
