#include "reference/quantize.hpp"

#include <algorithm>

#include "formats/dispatch.hpp"
#include "formats/faults.hpp"
#include "support/parallel.hpp"

namespace qfuse::reference {
namespace {

using device::ceil_div;
using device::Fault;
using device::GlobalScale;
using device::kCodesPerWord;

class GlobalScales {
 public:
  explicit GlobalScales(const Encoding& encoding) {
    for (const float value : encoding.global_scales) {
      Fault fault = Fault::None;
      const bool used =
          encoding.global_scales.size() == 1 || encoding.places.has_rows(scales_.size());
      scales_.push_back(device::checked_global_scale(value, &fault));
      if (used) throw_if_faulty(fault);
    }
  }

  GlobalScale of_group(int group) const { return scales_[scales_.size() == 1 ? 0 : group]; }

 private:
  std::vector<GlobalScale> scales_;
};

// Calls visit(first element, end element, scale offset, global scale) for every block.
template <class Visit>
void for_each_block(std::int64_t count, const Encoding& encoding, Visit visit) {
  if (count == 0) return;
  const GlobalScales global_scales(encoding);
  const std::int64_t size = encoding.format.block;
  parallel_ranges(ceil_div(count, size), size, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t block = begin; block < end; ++block) {
      const ScalePlaces::Place place = encoding.places.of_block(block);
      visit(block * size, std::min(count, (block + 1) * size), place.offset,
            global_scales.of_group(place.group));
    }
  });
}

}  // namespace

ScalePlaces::ScalePlaces(std::int64_t rows, std::int64_t columns, const HostTensor* offsets,
                         const HostTensor* output_offsets)
    : columns_(columns) {
  const auto last_row = static_cast<int>(rows);
  if (offsets == nullptr || rows == 0) {
    groups_.push_back({0, 0, last_row, 0});
    return;
  }
  const auto starts = elements_of<std::int32_t>(offsets->bytes());
  const auto count = static_cast<int>(starts.size());
  device::u32 next = 0;
  for (int i = 0; i < count; ++i) {
    const int padded_start = output_offsets != nullptr
                                 ? elements_of<std::int32_t>(output_offsets->bytes())[i]
                                 : static_cast<int>(next);
    groups_.push_back({i, starts[i], i + 1 < count ? starts[i + 1] : last_row, padded_start});
    next += groups_.back().padded_rows();
  }
  // Bad input offsets spoil the derived output offsets too, so they are reported first.
  Fault worst = Fault::None;
  for (int i = 0; i < count && worst != Fault::InputOffsets; ++i) {
    const Fault fault =
        check_group(groups_[i], i + 1 < count ? groups_[i + 1].first_padded_row
                                              : device::padded_row_capacity(rows, count));
    if (fault != Fault::None) worst = fault;
  }
  throw_if_faulty(worst);
}

ScalePlaces::Place ScalePlaces::of_block(std::int64_t block) const {
  if (groups_.empty()) return {block, 0};
  const auto row = static_cast<int>(block / columns_);
  const device::Group& group =
      *(std::ranges::upper_bound(groups_, row, {}, &device::Group::first_row) - 1);
  return {device::swizzled_offset(group.padded_row(row), block % columns_, columns_), group.index};
}

float nvfp4_global_scale(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) {
    if (device::is_finite(value)) largest = std::max(largest, std::abs(value));
  }
  return device::Nvfp4Scaling::global_scale(largest);
}

void quantize(std::span<const float> values, const Encoding& encoding, HostTensor& packed,
              HostTensor& scales) {
  with_scaling(encoding.format, [&]<class Scaling>(Scaling) {
    using Code = typename Scaling::Code;
    const auto stored_scales = elements_of<typename Scaling::Scale>(scales.bytes());
    const auto quantize_block = [&](std::int64_t begin, std::int64_t end, std::int64_t scale,
                                    GlobalScale global) {
      // As integers, magnitudes keep their order and NaN is the largest.
      device::u32 largest = 0;
      for (std::int64_t i = begin; i < end; ++i) {
        largest = std::max(largest, device::to_bits(std::abs(values[i])));
      }
      const auto scaling = Scaling::scaling(device::from_bits(largest), global);
      stored_scales[scale] = scaling.stored;
      for (std::int64_t first = begin; first < end; first += kCodesPerWord) {
        const std::int64_t live = std::min<std::int64_t>(end - first, kCodesPerWord);
        std::array<float, kCodesPerWord> group{};
        std::copy_n(&values[first], live, group.begin());
        const device::u32 word =
            Code::encode(group.data(), scaling.factor, device::kCodeCells<Code>) &
            scaling.code_mask;
        std::copy_n(reinterpret_cast<const std::byte*>(&word), ceil_div(live, 2),
                    &packed.bytes()[first / 2]);
      }
    };
    for_each_block(std::ssize(values), encoding, quantize_block);
  });
}

void dequantize(const HostTensor& packed, const HostTensor& scales, const Encoding& encoding,
                std::span<float> values) {
  with_scaling(encoding.format, [&]<class Scaling>(Scaling) {
    using Code = typename Scaling::Code;
    const auto bytes = elements_of<device::u8>(packed.bytes());
    const auto stored_scales = elements_of<typename Scaling::Scale>(scales.bytes());
    const auto dequantize_block = [&](std::int64_t begin, std::int64_t end, std::int64_t scale,
                                      GlobalScale global) {
      const float step = Scaling::step(stored_scales[scale], global);
      for (std::int64_t i = begin; i < end; ++i) {
        const int code = device::code_in<Code>(bytes[i / 2], static_cast<int>(i % 2));
        values[i] = Scaling::decode(device::kCodeValues<Code>[code], step);
      }
    };
    for_each_block(std::ssize(values), encoding, dequantize_block);
  });
}

}  // namespace qfuse::reference
