#pragma once

#include <map>
#include <span>
#include <vector>

#include "formats/parts.hpp"
#include "reference/scale_places.hpp"

namespace qfuse::reference {

struct Encoding {
  Format format;
  std::int64_t block;  // in elements, also for a whole row
  ScalePlaces places{};
  std::vector<float> global_scales{1.0F};  // one, or one for each group
};

// The bytes of a quantized tensor's parts.
using WrittenParts = std::map<Part, std::span<std::byte>>;
using ReadParts = std::map<Part, std::span<const std::byte>>;

float nvfp4_global_scale(std::span<const float> values);

// The parts come filled with zeros.
void quantize(std::span<const float> values, const Encoding& encoding,
              std::optional<float> nested_offset, WrittenParts parts);

void dequantize(ReadParts parts, const Encoding& encoding, std::span<float> values);

}  // namespace qfuse::reference
