#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "layout/offsets.cuh"
#include "qfuse/offsets.hpp"
#include "qfuse/tensor.hpp"

namespace qfuse::reference {

// Where the scales of a tensor lie, in one of the layouts.
class ScalePlaces {
 public:
  // For linear scales.
  ScalePlaces() = default;

  // For linear scales of several matrices, each of which is a group.
  explicit ScalePlaces(std::int64_t matrix_blocks) : matrix_blocks_(matrix_blocks) {}

  // For swizzled scales. Each matrix is a group.
  ScalePlaces(std::int64_t rows, std::int64_t columns, std::int64_t matrices = 1);

  // Makes swizzled scales grouped. Refuses bad offsets.
  void split(const HostTensor& offsets, const HostTensor* output_offsets,
             OffsetConvention convention);

  struct Place {
    std::int64_t offset;
    int group;
  };

  // Nothing for a row outside every group.
  std::optional<Place> of_block(std::int64_t block) const;

  // A tensor without rows is never split.
  bool has_rows(std::size_t group) const {
    return groups_.empty() || (group < groups_.size() && groups_[group].rows() > 0);
  }

  const std::vector<device::Group>& groups() const { return groups_; }

 private:
  std::int64_t matrix_blocks_ = std::numeric_limits<std::int64_t>::max();
  std::int64_t columns_ = 1;
  std::vector<device::Group> groups_;
};

}  // namespace qfuse::reference
