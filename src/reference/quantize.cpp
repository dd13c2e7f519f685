#include "reference/quantize.hpp"

#include <algorithm>

#include "formats/dispatch.hpp"
#include "formats/faults.hpp"
#include "formats/nested.cuh"
#include "reference/math.hpp"
#include "support/parallel.hpp"

namespace qfuse::reference {
namespace {

using device::ceil_div;
using device::Nesting;

struct Block {
  std::int64_t begin;
  std::int64_t end;
  std::int64_t scale;  // its offset among the scales
  float global_scale;
};

// Leaves out the rows that are in no group.
template <class Visit>
void for_each_block(std::int64_t count, const Encoding& encoding, Visit visit) {
  if (count == 0) return;
  const std::vector<float>& globals = encoding.global_scales;
  for (std::size_t group = 0; group < globals.size(); ++group) {
    const bool used = globals.size() == 1 || encoding.places.has_rows(group);
    if (used && !device::is_usable_global_scale(globals[group])) {
      throw_if_faulty(device::Fault::GlobalScale);
    }
  }
  const std::int64_t size = encoding.block;
  parallel_ranges(ceil_div(count, size), size, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t block = begin; block < end; ++block) {
      if (const auto place = encoding.places.of_block(block)) {
        visit(Block{block * size, std::min(count, (block + 1) * size), place->offset,
                    globals[globals.size() == 1 ? 0 : place->group]});
      }
    }
  });
}

template <class Scaling>
void encode_blocks(std::span<const float> values, const Encoding& encoding, WrittenParts parts) {
  using Code = typename Scaling::Code;
  constexpr int kPerWord = device::kCodesPerWord<Code>;
  constexpr int kPerByte = kPerWord / 4;
  const std::span<std::byte> packed = parts[Part::Data];
  const auto scales = elements_of<typename Scaling::Scale>(parts[Part::Scales]);
  const auto zero_points = elements_of<typename Scaling::ZeroPoint>(parts[Part::ZeroPoints]);
  for_each_block(std::ssize(values), encoding, [&](const Block& block) {
    device::PeakFinder<Scaling::kHasZeroPoint> finder;
    for (std::int64_t i = block.begin; i < block.end; ++i) finder.add(values[i]);
    const auto scaling = Scaling::scaling(finder.peaks(), block.global_scale);
    scales[block.scale] = scaling.stored;
    if (Scaling::kHasZeroPoint) zero_points[block.scale] = scaling.zero_point;
    for (std::int64_t first = block.begin; first < block.end; first += kPerWord) {
      const std::int64_t live = std::min<std::int64_t>(block.end - first, kPerWord);
      std::array<float, kPerWord> group{};
      std::copy_n(&values[first], live, group.begin());
      const device::u32 word =
          Code::encode(group.data(), scaling.factor, device::kCodeCells<Code>) & scaling.code_mask;
      std::copy_n(reinterpret_cast<const std::byte*>(&word), ceil_div(live, kPerByte),
                  &packed[first / kPerByte]);
    }
  });
}

template <class Scaling>
void decode_blocks(ReadParts parts, const Encoding& encoding, std::span<float> values) {
  using Code = typename Scaling::Code;
  constexpr int kPerByte = 8 / Code::kBits;
  const auto packed = elements_of<device::u8>(parts[Part::Data]);
  const auto scales = elements_of<typename Scaling::Scale>(parts[Part::Scales]);
  const auto zero_points = elements_of<typename Scaling::ZeroPoint>(parts[Part::ZeroPoints]);
  for_each_block(std::ssize(values), encoding, [&](const Block& block) {
    const float step = Scaling::step(scales[block.scale], block.global_scale);
    const auto zero_point =
        Scaling::kHasZeroPoint ? zero_points[block.scale] : typename Scaling::ZeroPoint{};
    for (std::int64_t i = block.begin; i < block.end; ++i) {
      const int code = device::code_in<Code>(packed[i / kPerByte], static_cast<int>(i % kPerByte));
      values[i] = device::decoded<Scaling>(code, zero_point, step, device::CodeValues<Code>{});
    }
  });
}

float mean_of(std::vector<float> scales) {
  std::ranges::transform(scales, scales.begin(), Nesting::term);
  return Nesting::offset(reduce(ir::Op::RowSum, scales), std::ssize(scales));
}

void nest(std::vector<float> scales, float offset, WrittenParts parts) {
  for (float& scale : scales) scale = Nesting::centred(scale, offset);
  encode_blocks<Nesting>(
      scales, {{}, Nesting::kBlock},
      {{Part::Data, parts[Part::Scales]}, {Part::Scales, parts[Part::NestedScales]}});
  elements_of<float>(parts[Part::NestedOffset])[0] = offset;
  std::ranges::copy(device::kCodeValues<device::DynamicCode>.items,
                    elements_of<float>(parts[Part::NestedMap]).begin());
}

std::vector<float> unnested(ReadParts parts) {
  const auto codes = elements_of<device::u8>(parts[Part::Scales]);
  const auto nested_scales = elements_of<float>(parts[Part::NestedScales]);
  const auto map = elements_of<float>(parts[Part::NestedMap]);
  const float offset = elements_of<float>(parts[Part::NestedOffset])[0];
  std::vector<float> scales(codes.size());
  parallel_fill(scales, [&](std::int64_t i) {
    return Nesting::restored(map[codes[i]], nested_scales[i / Nesting::kBlock], offset);
  });
  return scales;
}

}  // namespace

float nvfp4_global_scale(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) {
    if (device::is_finite(value)) largest = std::max(largest, std::abs(value));
  }
  return device::Nvfp4Scaling::global_scale(largest);
}

void quantize(std::span<const float> values, const Encoding& encoding,
              std::optional<float> nested_offset, WrittenParts parts) {
  WrittenParts first_level = parts;
  std::vector<float> plain_scales;
  if (encoding.format.nested) {
    plain_scales.resize(parts[Part::Scales].size());
    first_level[Part::Scales] = std::as_writable_bytes(std::span(plain_scales));
  }
  with_scaling(encoding.format, [&]<class Scaling>(Scaling) {
    encode_blocks<Scaling>(values, encoding, first_level);
  });
  if (!encoding.format.nested) return;
  const float offset = nested_offset ? *nested_offset : mean_of(plain_scales);
  nest(std::move(plain_scales), offset, std::move(parts));
}

void dequantize(ReadParts parts, const Encoding& encoding, std::span<float> values) {
  std::vector<float> plain_scales;
  if (encoding.format.nested) {
    plain_scales = unnested(parts);
    parts[Part::Scales] = std::as_bytes(std::span(plain_scales));
  }
  with_scaling(encoding.format,
               [&]<class Scaling>(Scaling) { decode_blocks<Scaling>(parts, encoding, values); });
}

}  // namespace qfuse::reference
