// The tensors of a compressed-tensors layer in the format nvfp4-pack-quantized.
#include "io/checkpoint.hpp"
#include "support/fail.hpp"

namespace qfuse::io {
namespace {

constexpr const char* kPacked = "_packed";
constexpr const char* kScales = "_scale";
constexpr const char* kGlobalScale = "_global_scale";

void declare(const QuantizedWeight& weight, SafetensorsWriter::Contents& contents,
             Metadata& metadata) {
  contents.emplace_back(weight.name + kPacked, stored_type(DType::U8, packed_shape(weight)));
  contents.emplace_back(weight.name + kScales, StoredType{"F8_E4M3", scales_shape(weight)});
  contents.emplace_back(weight.name + kGlobalScale, stored_type(DType::F32, {1}));
  metadata[dtype_note_key(weight.name)] = name_of(weight.dtype);
}

void write(const QuantizedWeight& weight, const HostTensors& parts, SafetensorsWriter& file) {
  file.write(weight.name + kPacked, parts.at("packed").bytes());
  file.write(weight.name + kScales, parts.at("scales").bytes());
  file.write(weight.name + kGlobalScale, parts.at("global_scale").bytes());
}

std::optional<FoundWeight> recognize(const SafetensorsReader& file, const std::string& key) {
  if (!key.ends_with(std::string(".weight") + kPacked)) return {};
  const std::string name = key.substr(0, key.rfind(kPacked));
  Extents shape = file.at(key).type.shape;
  if (!file.has(name + kGlobalScale) || shape.size() != 2) {
    fail("it is not a matrix with a '{}{}'; of compressed-tensors' formats, only NVFP4 is read",
         name, kGlobalScale);
  }
  shape[1] *= 2;
  const auto note = file.metadata().find(dtype_note_key(name));
  const DType dtype = note != file.metadata().end() ? dtype_named(note->second) : DType::BF16;
  return FoundWeight{{name, nvfp4(), dtype, shape}, {key, name + kScales, name + kGlobalScale}};
}

HostTensors read(const SafetensorsReader& file, const QuantizedWeight& weight) {
  HostTensors parts;
  parts.emplace("packed", load_as(file, weight.name + kPacked, DType::U8, packed_shape(weight)));
  parts.emplace("scales", load_as(file, weight.name + kScales, DType::U8, scales_shape(weight)));
  parts.emplace("global_scale", load_as(file, weight.name + kGlobalScale, DType::F32, {1}));
  return parts;
}

}  // namespace

const CheckpointLayout kCompressedTensorsLayout{declare, write, recognize, read};

}  // namespace qfuse::io
