#pragma once

#include <optional>
#include <span>
#include <vector>

#include "layout/swizzle.cuh"
#include "qfuse/format.hpp"
#include "qfuse/tensor.hpp"

namespace qfuse::reference {

// Where the scales of a tensor lie, in one of the layouts.
class ScalePlaces {
 public:
  // For linear scales.
  ScalePlaces() = default;

  // For swizzled scales: one group if `offsets` is null. Refuses bad offsets.
  ScalePlaces(std::int64_t rows, std::int64_t columns, const HostTensor* offsets,
              const HostTensor* output_offsets);

  struct Place {
    std::int64_t offset;
    int group;
  };

  Place of_block(std::int64_t block) const;
  bool has_rows(std::size_t group) const { return groups_.empty() || groups_[group].rows() > 0; }

 private:
  std::int64_t columns_ = 1;
  std::vector<device::Group> groups_;
};

struct Encoding {
  Format format;
  ScalePlaces places;
  std::vector<float> global_scales;  // one, or one for each group
};

float nvfp4_global_scale(std::span<const float> values);

// `packed` and `scales` come with their shapes, filled with zeros.
void quantize(std::span<const float> values, const Encoding& encoding, HostTensor& packed,
              HostTensor& scales);

void dequantize(const HostTensor& packed, const HostTensor& scales, const Encoding& encoding,
                std::span<float> values);

}  // namespace qfuse::reference
