#include "io/checkpoint.hpp"

#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "support/fail.hpp"

namespace qfuse::io {

const CheckpointLayout& layout_of(Format format) {
  return format.kind == FormatKind::NVFP4 ? kCompressedTensorsLayout : kBitsandbytesLayout;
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

Extents packed_shape(const QuantizedWeight& weight) {
  Extents shape = weight.shape;
  to_packed_shape(weight.format, shape);
  return shape;
}

Extents scales_shape(const QuantizedWeight& weight) {
  Extents shape = weight.shape;
  to_scales_shape(weight.format, 1, shape);
  return shape;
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
