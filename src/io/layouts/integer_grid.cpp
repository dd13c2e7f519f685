#include "io/layouts/integer_grid.hpp"

#include <numeric>

namespace qfuse::io {

Format integer_format(std::int64_t bits) {
  if (bits != 4 && bits != 2) fail("it has {}-bit codes; qfuse reads 4 and 2 bits", bits);
  return bits == 4 ? qint4() : qint2();
}

IntegerGrid::IntegerGrid(WeightType type, std::int64_t size) : type_(std::move(type)) {
  const std::int64_t columns = type_.shape.back();
  choose_block(size >= columns ? 0 : size);
  for (std::int64_t i = 0; i < columns; i += block_size(type_.format, columns)) {
    groups_.push_back(i / size);
  }
}

IntegerGrid::IntegerGrid(WeightType type, const std::vector<std::int64_t>& groups,
                         std::int64_t count)
    : type_(std::move(type)) {
  const std::int64_t columns = type_.shape.back();
  if (std::ssize(groups) != columns || std::ranges::min(groups) < 0 ||
      std::ranges::max(groups) >= count) {
    fail("its g_idx must give each of {} columns a group from 0 to {}", columns, count - 1);
  }
  order_.resize(columns);
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, {}, [&](std::int32_t column) { return groups[column]; });
  std::int64_t common = 0;
  for (std::int64_t i = 1; i < columns; ++i) {
    if (groups[order_[i]] != groups[order_[i - 1]]) common = std::gcd(common, i);
  }
  choose_block(common);
  for (std::int64_t i = 0; i < columns; i += block_size(type_.format, columns)) {
    groups_.push_back(groups[order_[i]]);
  }
  type_.reordered = !std::ranges::is_sorted(groups);
  if (!type_.reordered) order_ = std::vector<std::int32_t>();
}

void IntegerGrid::choose_block(std::int64_t common) {
  const FormatInfo& format = info(type_.format);
  const std::int64_t block = std::gcd(std::gcd(common, type_.shape.back()), format.largest_block);
  if (common != 0 && block < format.smallest_block) {
    fail("it has groups of {} in rows of {}; both must be multiples of {}", common,
         type_.shape.back(), format.smallest_block);
  }
  type_.format.block = common == 0 ? kWholeRow : static_cast<int>(block);
}

HostTensors IntegerGrid::order_parts() const {
  if (order_.empty()) return {};
  std::vector<std::int32_t> places(order_.size());
  for (std::int32_t place = 0; place < std::ssize(order_); ++place) places[order_[place]] = place;
  return {{kColumnOrder, HostTensor::from_ints(order_)},
          {kColumnPlaces, HostTensor::from_ints(places)}};
}

}  // namespace qfuse::io
