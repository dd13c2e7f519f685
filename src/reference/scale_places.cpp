#include "reference/scale_places.hpp"

#include <algorithm>

#include "formats/dispatch.hpp"
#include "formats/faults.hpp"
#include "formats/offsets.hpp"

namespace qfuse::reference {

using device::Fault;

ScalePlaces::ScalePlaces(std::int64_t rows, std::int64_t columns, std::int64_t matrices)
    : columns_(columns) {
  for (int i = 0; i < matrices; ++i)
    groups_.push_back(device::Group::in_stack(i, static_cast<int>(rows)));
}

void ScalePlaces::split(const HostTensor& offsets, const HostTensor* output_offsets,
                        OffsetConvention convention) {
  const int rows = groups_.front().end_row;
  if (rows == 0) return;
  const ConventionInfo& lists = info(convention);
  const device::Offsets listed{
      elements_of<int>(offsets.bytes()).data(),
      output_offsets != nullptr ? elements_of<int>(output_offsets->bytes()).data() : nullptr,
      static_cast<int>(offsets.shape()[0]) - lists.extra_entries(),
      lists.lists_first,
      lists.lists_last,
      rows};
  groups_.clear();
  device::u32 next = 0;
  Fault worst = Fault::None;
  for (int i = 0; i < listed.groups && worst != Fault::InputOffsets; ++i) {
    device::Group& group = groups_.emplace_back(listed.group(i));
    if (output_offsets == nullptr) group.first_padded_row = static_cast<int>(next);
    next += group.padded_rows();
    if (const Fault fault = listed.check(group); fault != Fault::None) worst = fault;
  }
  throw_if_faulty(worst);
}

std::optional<ScalePlaces::Place> ScalePlaces::of_block(std::int64_t block) const {
  if (groups_.empty()) return Place{block, static_cast<int>(block / matrix_blocks_)};
  const auto row = static_cast<int>(block / columns_);
  const auto group = std::ranges::upper_bound(groups_, row, {}, &device::Group::end_row);
  if (group == groups_.end()) return {};
  return Place{device::swizzled_offset(group->padded_row(row), block % columns_, columns_),
               group->index};
}

}  // namespace qfuse::reference
