#pragma once

#include <map>
#include <span>
#include <vector>

#include "formats/floats.hpp"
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

// The scales that nested statistics stand for.
std::vector<float> unnested(ReadParts parts);

// Of the first `count` values.
float nvfp4_global_scale(const FloatReader& values, std::int64_t count);

// The parts come filled with zeros.
void quantize(const FloatReader& values, const Encoding& encoding,
              std::optional<float> nested_offset, WrittenParts parts);

// Rows that are in no group are left as they are.
void dequantize(ReadParts parts, const Encoding& encoding, const FloatWriter& values);

// The relative RMS error of the parts against `original`, over up to 2^18 elements in blocks
// from all over the tensor.
double sampled_error(ReadParts parts, const Encoding& encoding, const FloatReader& original);

}  // namespace qfuse::reference
