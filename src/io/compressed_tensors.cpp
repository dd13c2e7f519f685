// The tensors of a compressed-tensors layer: nvfp4-pack-quantized, mxfp4-pack-quantized,
// mxfp8-quantized, and for the integers pack-quantized.
#include <algorithm>

#include "formats/dispatch.hpp"
#include "formats/formats.hpp"
#include "io/checkpoint.hpp"

namespace qfuse::io {
namespace {

constexpr const char* kPacked = "_packed";
constexpr const char* kScales = "_scale";
constexpr const char* kGlobalScale = "_global_scale";
constexpr const char* kShape = "_shape";
constexpr const char* kZeroPoints = "_zero_point";
constexpr const char* kE4m3 = "F8_E4M3";

bool is_integer(const QuantizedWeight& weight) {
  return info(weight.format).family == Family::Integer;
}

std::string data_key(const QuantizedWeight& weight) {
  return weight.format.kind == FormatKind::MXFP8 ? weight.name : weight.name + kPacked;
}

// Zero points are packed into words along N, where the codes are packed along K.
class ZeroPointFields {
 public:
  explicit ZeroPointFields(const QuantizedWeight& weight)
      : bits_(info(weight.format).bits), shape_(shape_of(weight, Part::ZeroPoints)) {}

  Extents packed_shape() const { return {device::ceil_div(shape_[0], 32 / bits_), shape_[1]}; }

  HostTensor pack(const HostTensor& zero_points) const {
    HostTensor packed(DType::I32, packed_shape());
    const auto words = elements_of<std::uint32_t>(packed.bytes());
    for (std::int64_t i = 0; i < std::ssize(zero_points.bytes()); ++i) {
      words[word_of(i)] |= std::to_integer<std::uint32_t>(zero_points.bytes()[i]) << shift_of(i);
    }
    return packed;
  }

  HostTensor unpack(const HostTensor& packed) const {
    HostTensor zero_points(DType::U8, shape_);
    const auto words = elements_of<std::uint32_t>(packed.bytes());
    for (std::int64_t i = 0; i < std::ssize(zero_points.bytes()); ++i) {
      zero_points.bytes()[i] = std::byte(words[word_of(i)] >> shift_of(i) & ((1U << bits_) - 1));
    }
    return zero_points;
  }

 private:
  std::int64_t word_of(std::int64_t i) const {
    return i / shape_[1] * bits_ / 32 * shape_[1] + i % shape_[1];
  }
  std::int64_t shift_of(std::int64_t i) const { return i / shape_[1] * bits_ % 32; }

  int bits_;
  Extents shape_;
};

void declare(const QuantizedWeight& weight, SafetensorsWriter::Contents& contents,
             Metadata& metadata) {
  StoredType data = stored_type(weight, Part::Data);
  StoredType scales = stored_type(weight, Part::Scales);
  if (weight.format.kind == FormatKind::MXFP8) data.dtype = kE4m3;
  if (info(weight.format).has_global_scale()) {
    scales.dtype = kE4m3;
    contents.emplace_back(weight.name + kGlobalScale, stored_type(DType::F32, {1}));
  }
  if (is_integer(weight)) {
    data = stored_type(DType::I32, {data.shape[0], data.shape[1] / 4});
    contents.emplace_back(weight.name + kShape, StoredType{"I64", {2}});
  }
  if (has_zero_points(weight.format)) {
    contents.emplace_back(weight.name + kZeroPoints,
                          stored_type(DType::I32, ZeroPointFields(weight).packed_shape()));
  }
  contents.emplace_back(data_key(weight), data);
  contents.emplace_back(weight.name + kScales, scales);
  metadata[dtype_note_key(weight.name)] = name_of(weight.dtype);
}

void write(const QuantizedWeight& weight, const HostTensors& parts, SafetensorsWriter& file) {
  file.write(data_key(weight), parts.at("packed").bytes());
  file.write(weight.name + kScales, parts.at("scales").bytes());
  if (info(weight.format).has_global_scale()) {
    file.write(weight.name + kGlobalScale, parts.at("global_scale").bytes());
  }
  if (is_integer(weight)) file.write(weight.name + kShape, std::as_bytes(std::span(weight.shape)));
  if (has_zero_points(weight.format)) {
    file.write(weight.name + kZeroPoints,
               ZeroPointFields(weight).pack(parts.at("zero_points")).bytes());
  }
}

// The K in a weight's recorded shape.
std::int64_t recorded_columns(const SafetensorsReader& file, const std::string& key) {
  const StoredTensor& shape = file.at(key);
  if (shape.type.shape != Extents{2} || (shape.type.dtype != "I64" && shape.type.dtype != "I32")) {
    fail("'{}' is {}{}; it must be I64[2]", key, shape.type.dtype, shape.type.shape);
  }
  std::int64_t columns = 0;
  std::ranges::copy(shape.bytes.last(shape.bytes.size() / 2),
                    reinterpret_cast<std::byte*>(&columns));
  return columns;
}

// The files do not name the width of a code or the size of a group, but their shapes show both.
QuantizedWeight integer_weight(const SafetensorsReader& file, const std::string& name,
                               const Extents& words) {
  const std::int64_t columns = recorded_columns(file, name + kShape);
  if (words[1] == 0 || (columns != 8 * words[1] && columns != 16 * words[1])) {
    fail("its {} words for {} columns hold neither 4-bit nor 2-bit codes", words[1], columns);
  }
  if (file.has(name + "_g_idx")) fail("it has reordered groups, which qfuse does not read");
  const StoredType& scales = file.at(name + kScales).type;
  const std::optional<DType> dtype = dtype_of(scales);
  if (!dtype || !is_float(*dtype) || scales.shape.size() != 2 || scales.shape[1] == 0 ||
      columns % scales.shape[1] != 0) {
    fail("its scales are {}{}; they must be floats [N, K / group]", scales.dtype, scales.shape);
  }
  Format format = format_named(columns == 8 * words[1] ? "int4" : "int2",
                               scales.shape[1] == 1 ? kWholeRow : columns / scales.shape[1]);
  format.symmetric = !file.has(name + kZeroPoints);
  format.scale_dtype = dtype;
  return {name, format, *dtype, {words[0], columns}};
}

std::optional<QuantizedWeight> weight_at(const SafetensorsReader& file, const std::string& key) {
  const StoredType& data = file.at(key).type;
  if (key.ends_with(".weight") && data.dtype == kE4m3 && data.shape.size() == 2 &&
      file.has(key + kScales) && file.at(key + kScales).type.dtype == "U8") {
    return QuantizedWeight{key, mxfp8(), DType::BF16, data.shape};
  }
  if (!key.ends_with(std::string(".weight") + kPacked)) return {};
  const std::string name = key.substr(0, key.rfind(kPacked));
  if (data.shape.size() != 2) fail("it is not a matrix");
  if (data.dtype == "I32") return integer_weight(file, name, data.shape);
  const bool has_exponents = file.at(name + kScales).type.dtype == "U8";
  if (data.dtype != "U8" || (!has_exponents && !file.has(name + kGlobalScale))) {
    fail("it is neither NVFP4, with a '{}{}', nor MXFP4, INT4 or INT2", name, kGlobalScale);
  }
  return QuantizedWeight{name,
                         file.has(name + kGlobalScale) ? nvfp4() : mxfp4(),
                         DType::BF16,
                         {data.shape[0], 2 * data.shape[1]}};
}

std::optional<FoundWeight> recognize(const SafetensorsReader& file, const std::string& key) {
  std::optional<QuantizedWeight> weight = weight_at(file, key);
  if (!weight) return {};
  const auto note = file.metadata().find(dtype_note_key(weight->name));
  if (note != file.metadata().end()) weight->dtype = dtype_named(note->second);
  FoundWeight found{*weight, {key}};
  for (const char* const suffix : {kScales, kGlobalScale, kShape, kZeroPoints}) {
    if (file.has(weight->name + suffix)) found.keys.push_back(weight->name + suffix);
  }
  return found;
}

HostTensors read(const SafetensorsReader& file, const QuantizedWeight& weight) {
  HostTensors parts;
  parts.emplace("packed", HostTensor(DType::U8, shape_of(weight, Part::Data),
                                     file.at(data_key(weight)).bytes));
  load_part(file, weight.name + kScales, weight, Part::Scales, parts);
  if (info(weight.format).has_global_scale()) {
    parts.emplace("global_scale", load_as(file, weight.name + kGlobalScale, DType::F32, {1}));
  }
  if (has_zero_points(weight.format)) {
    const ZeroPointFields fields(weight);
    parts.emplace("zero_points", fields.unpack(load_as(file, weight.name + kZeroPoints, DType::I32,
                                                       fields.packed_shape())));
  }
  return parts;
}

}  // namespace

const CheckpointLayout kCompressedTensorsLayout{declare, write, recognize, read};

}  // namespace qfuse::io
