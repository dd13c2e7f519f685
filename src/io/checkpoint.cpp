#include "io/checkpoint.hpp"

#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "support/fail.hpp"

namespace qfuse::io {

const CheckpointLayout& layout_of(Format format) {
  return info(format).family == Family::Absmax ? kBitsandbytesLayout : kCompressedTensorsLayout;
}

std::vector<FoundWeight> find_quantized_weights(const SafetensorsReader& file) {
  std::vector<FoundWeight> weights;
  for (const auto& [key, tensor] : file.tensors()) {
    for (const CheckpointLayout* layout : {&kBitsandbytesLayout, &kCompressedTensorsLayout}) {
      try {
        if (auto found = layout->recognize(file, key)) weights.push_back(std::move(*found));
      } catch (const Error& error) {
        fail("tensor '{}': {}", key, error.what());
      }
    }
  }
  return weights;
}

Extents shape_of(const QuantizedWeight& weight, Part part) {
  Extents shape = weight.shape;
  to_part_shape(weight.format, part, 1, shape);
  return shape;
}

StoredType stored_type(const QuantizedWeight& weight, Part part) {
  return stored_type(qfuse::dtype_of(weight.format, part), shape_of(weight, part));
}

void load_part(const SafetensorsReader& file, const std::string& key, const QuantizedWeight& weight,
               Part part, HostTensors& parts) {
  parts.emplace(name_of(part),
                load_as(file, key, qfuse::dtype_of(weight.format, part), shape_of(weight, part)));
}

HostTensor load_as(const SafetensorsReader& file, const std::string& key, DType dtype,
                   const Extents& shape) {
  const StoredTensor& tensor = file.at(key);
  if (dtype_of(tensor.type) != dtype || tensor.bytes.size() != byte_count(dtype, shape)) {
    fail("tensor '{}' is {}{}; it must be {}{}", key, tensor.type.dtype, tensor.type.shape,
         info(dtype).file_name, shape);
  }
  return {dtype, shape, tensor.bytes};
}

std::string dtype_note_key(const std::string& weight_name) { return "qfuse.dtype." + weight_name; }

}  // namespace qfuse::io
