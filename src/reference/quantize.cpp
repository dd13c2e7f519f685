#include "reference/quantize.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <mutex>
#include <numeric>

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
  std::span<float> values;  // room for them
  std::int64_t scale;       // its offset among the scales
  float global_scale;
};

using BlockVisitor = std::function<void(const Block&)>;

// Takes every `stride`-th block, and leaves out the rows that are in no group.
void for_each_block(std::int64_t count, const Encoding& encoding, std::int64_t stride,
                    const BlockVisitor& visit) {
  if (count == 0) return;
  const std::vector<float>& globals = encoding.global_scales;
  for (std::size_t group = 0; group < globals.size(); ++group) {
    const bool used = globals.size() == 1 || encoding.places.has_rows(group);
    if (used && !device::is_usable_global_scale(globals[group])) {
      throw_if_faulty(device::Fault::GlobalScale);
    }
  }
  const std::int64_t size = encoding.block;
  parallel_ranges(ceil_div(count, size * stride), size, [&](std::int64_t begin, std::int64_t end) {
    std::vector<float> room(size);
    for (std::int64_t block = begin * stride; block < end * stride; block += stride) {
      if (const auto place = encoding.places.of_block(block)) {
        visit({block * size, std::span(room).first(std::min(size, count - block * size)),
               place->offset, globals[globals.size() == 1 ? 0 : place->group]});
      }
    }
  });
}

template <class Scaling>
void encode_blocks(const FloatReader& values, const Encoding& encoding, WrittenParts parts) {
  using Code = typename Scaling::Code;
  constexpr int kPerWord = device::kCodesPerWord<Code>;
  constexpr int kPerByte = kPerWord / 4;
  const std::span<std::byte> packed = parts[Part::Data];
  const auto scales = elements_of<typename Scaling::Scale>(parts[Part::Scales]);
  const auto zero_points = elements_of<typename Scaling::ZeroPoint>(parts[Part::ZeroPoints]);
  for_each_block(values.size(), encoding, 1, [&](const Block& block) {
    values.read(block.begin, block.values);
    device::PeakFinder<Scaling::kHasZeroPoint> finder;
    for (const float value : block.values) finder.add(value);
    const auto scaling = Scaling::scaling(finder.peaks(), block.global_scale);
    scales[block.scale] = scaling.stored;
    if (Scaling::kHasZeroPoint) zero_points[block.scale] = scaling.zero_point;

    const std::int64_t live = std::ssize(block.values);
    float* const room = block.values.data();
    std::fill(room + live, room + device::round_up(live, kPerWord), 0.0F);
    for (std::int64_t first = 0; first < live; first += kPerWord) {
      const device::u32 word =
          Code::encode(room + first, scaling.factor, device::kCodeCells<Code>) & scaling.code_mask;
      std::byte* const target = &packed[(block.begin + first) / kPerByte];
      if (first + kPerWord <= live) {
        std::memcpy(target, &word, sizeof(word));
      } else {
        std::memcpy(target, &word, ceil_div(live - first, kPerByte));
      }
    }
  });
}

// Gives `take` each block with its values.
template <class Scaling>
BlockVisitor decoder(ReadParts parts, BlockVisitor take) {
  using Code = typename Scaling::Code;
  constexpr int kPerByte = 8 / Code::kBits;
  const auto packed = elements_of<device::u8>(parts[Part::Data]);
  const auto scales = elements_of<typename Scaling::Scale>(parts[Part::Scales]);
  const auto zero_points = elements_of<typename Scaling::ZeroPoint>(parts[Part::ZeroPoints]);
  return [=, take = std::move(take)](const Block& block) {
    const float step = Scaling::step(scales[block.scale], block.global_scale);
    const auto zero_point =
        Scaling::kHasZeroPoint ? zero_points[block.scale] : typename Scaling::ZeroPoint{};
    const auto value_of = [&](int code) {
      return device::decoded<Scaling>(code, zero_point, step, device::CodeValues<Code>{});
    };
    const device::u8* const bytes = &packed[block.begin / kPerByte];
    const auto code_at = [&](std::size_t i) {
      return device::code_in<Code>(bytes[i / kPerByte], static_cast<int>(i % kPerByte));
    };
    if constexpr (Code::kBits <= 4) {
      std::array<float, 1 << Code::kBits> table;
      for (int code = 0; code < std::ssize(table); ++code) table[code] = value_of(code);
      for (std::size_t i = 0; i < block.values.size(); ++i) block.values[i] = table[code_at(i)];
    } else {
      for (std::size_t i = 0; i < block.values.size(); ++i) block.values[i] = value_of(code_at(i));
    }
    take(block);
  };
}

float mean_of(std::vector<float> scales) {
  std::ranges::transform(scales, scales.begin(), Nesting::term);
  return Nesting::offset(reduce(ir::Op::RowSum, scales), std::ssize(scales));
}

void nest(std::vector<float> scales, float offset, WrittenParts parts) {
  for (float& scale : scales) scale = Nesting::centred(scale, offset);
  encode_blocks<Nesting>(
      {DType::F32, std::as_bytes(std::span(scales))}, {{}, Nesting::kBlock},
      {{Part::Data, parts[Part::Scales]}, {Part::Scales, parts[Part::NestedScales]}});
  elements_of<float>(parts[Part::NestedOffset])[0] = offset;
  std::ranges::copy(device::kCodeValues<device::DynamicCode>.items,
                    elements_of<float>(parts[Part::NestedMap]).begin());
}

void decode_blocks(ReadParts parts, const Encoding& encoding, std::int64_t count,
                   std::int64_t stride, const BlockVisitor& take) {
  std::vector<float> plain_scales;
  if (encoding.format.nested) {
    plain_scales = unnested(parts);
    parts[Part::Scales] = std::as_bytes(std::span(plain_scales));
  }
  with_scaling(encoding.format, [&]<class Scaling>(Scaling) {
    for_each_block(count, encoding, stride, decoder<Scaling>(parts, take));
  });
}

}  // namespace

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

float nvfp4_global_scale(const FloatReader& values, std::int64_t count) {
  constexpr std::int64_t kRun = 1024;
  std::mutex mutex;
  device::i32 largest = 0;  // as bits, which a CPU compares in vectors
  parallel_ranges(ceil_div(count, kRun), kRun / 8, [&](std::int64_t begin, std::int64_t end) {
    device::i32 found = 0;
    std::array<float, kRun> room{};
    for (std::int64_t first = begin * kRun; first < end * kRun; first += kRun) {
      values.read(first, std::span(room).first(std::min(kRun, count - first)));
      for (const float value : room) {
        const auto bits = static_cast<device::i32>(device::to_bits(std::abs(value)));
        found = std::max(found, bits < device::i32{device::kExponentBits} ? bits : 0);
      }
    }
    const std::scoped_lock lock(mutex);
    largest = std::max(largest, found);
  });
  return device::Nvfp4Scaling::global_scale(device::from_bits(largest));
}

void quantize(const FloatReader& values, const Encoding& encoding,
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

void dequantize(ReadParts parts, const Encoding& encoding, const FloatWriter& values) {
  decode_blocks(std::move(parts), encoding, values.size(), 1,
                [&](const Block& block) { values.write(block.begin, block.values); });
}

double sampled_error(ReadParts parts, const Encoding& encoding, const FloatReader& original) {
  // A stride that shares no factor with the number of blocks visits all columns alike.
  const std::int64_t blocks = ceil_div(original.size(), encoding.block);
  std::int64_t stride = (original.size() >> 18) + 1;
  while (std::gcd(stride, blocks) > 1 && blocks > 0) ++stride;

  std::vector<double> errors(ceil_div(blocks, stride));
  std::vector<double> squares(errors.size());
  decode_blocks(std::move(parts), encoding, original.size(), stride, [&](const Block& block) {
    thread_local std::vector<float> wanted;
    wanted.resize(block.values.size());
    original.read(block.begin, wanted);
    const std::int64_t sample = block.begin / encoding.block / stride;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const double value = wanted[i];
      errors[sample] += (block.values[i] - value) * (block.values[i] - value);
      squares[sample] += value * value;
    }
  });
  const double total = std::reduce(squares.begin(), squares.end());
  return total == 0 ? 0 : std::sqrt(std::reduce(errors.begin(), errors.end()) / total);
}

}  // namespace qfuse::reference
