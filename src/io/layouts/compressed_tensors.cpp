// The tensors of a compressed-tensors layer: nvfp4-pack-quantized, mxfp4-pack-quantized,
// mxfp8-quantized, and for the integers pack-quantized.
#include <algorithm>

#include "formats/dtypes.hpp"
#include "io/layouts/integer_grid.hpp"

namespace qfuse::io {
namespace {

constexpr const char* kPacked = "_packed";
constexpr const char* kScales = "_scale";
constexpr const char* kStoredGlobalScale = "_global_scale";
constexpr const char* kShape = "_shape";
constexpr const char* kZeroPoints = "_zero_point";
constexpr const char* kGroups = "_g_idx";
constexpr const char* kE4m3 = "F8_E4M3";

bool is_integer(const WeightType& type) { return info(type.format).family == Family::Integer; }

std::string data_key(const std::string& name, const WeightType& type) {
  return type.format.kind == FormatKind::MXFP8 ? name : name + kPacked;
}

Extents with_columns(Extents shape, std::int64_t columns) {
  shape.back() = columns;
  return shape;
}

// Zero points are packed into words along N, where the codes are packed along K.
class ZeroPointFields {
 public:
  ZeroPointFields(const WeightType& type, std::int64_t groups)
      : per_word_(32 / info(type.format).bits),
        rows_(type.shape.end()[-2]),
        shape_(with_columns(type.shape, groups)) {
    shape_.end()[-2] = device::ceil_div(rows_, per_word_);
  }

  const Extents& shape() const { return shape_; }

  // Rows are counted through all matrices of a stack.
  std::int64_t field(std::int64_t row, std::int64_t group) const {
    const std::int64_t line = row / rows_ * shape_.end()[-2] + row % rows_ / per_word_;
    return (line * shape_.back() + group) * per_word_ + row % rows_ % per_word_;
  }

  HostTensor pack(std::span<const std::byte> zero_points) const {
    HostTensor packed(DType::I32, shape_);
    const std::span<std::byte> bytes = packed.bytes();
    for (std::int64_t i = 0; i < std::ssize(zero_points); ++i) {
      const std::int64_t bit = field(i / shape_.back(), i % shape_.back()) * (32 / per_word_);
      bytes[bit / 8] |= zero_points[i] << bit % 8;
    }
    return packed;
  }

 private:
  int per_word_;
  std::int64_t rows_;
  Extents shape_;
};

void declare(const std::string& name, const WeightType& type,
             SafetensorsWriter::Contents& contents) {
  StoredType data = stored_type(type, Part::Data);
  StoredType scales = stored_type(type, Part::Scales);
  if (type.format.kind == FormatKind::MXFP8) data.dtype = kE4m3;
  if (info(type.format).has_global_scale()) {
    scales.dtype = kE4m3;
    contents.emplace_back(name + kStoredGlobalScale, stored_type(DType::F32, {matrix_count(type)}));
  }
  if (is_integer(type)) {
    data = stored_type(DType::I32, with_columns(data.shape, data.shape.back() / 4));
    contents.emplace_back(name + kShape, StoredType{"I64", {std::ssize(type.shape)}});
  }
  if (has_zero_points(type.format)) {
    const ZeroPointFields fields(type, scales.shape.back());
    contents.emplace_back(name + kZeroPoints, stored_type(DType::I32, fields.shape()));
  }
  contents.emplace_back(data_key(name, type), data);
  contents.emplace_back(name + kScales, scales);
}

void write(const std::string& name, const Weight& weight, SafetensorsWriter& file) {
  const auto& [type, parts] = weight;
  file.write(data_key(name, type), parts.at("packed").bytes());
  file.write(name + kScales, parts.at("scales").bytes());
  if (info(type.format).has_global_scale()) {
    file.write(name + kStoredGlobalScale, parts.at(kGlobalScale).bytes());
  }
  if (is_integer(type)) file.write(name + kShape, std::as_bytes(std::span(type.shape)));
  if (has_zero_points(type.format)) {
    const ZeroPointFields fields(type, parts.at("scales").shape().back());
    file.write(name + kZeroPoints, fields.pack(parts.at("zero_points").bytes()).bytes());
  }
}

Json settings(const WeightType& type, const std::vector<std::string>& left) {
  const Format format = type.format;
  const bool by_rows = format.block == kWholeRow;
  Json weights{{"num_bits", info(format).bits},
               {"type", is_integer(type) ? "int" : "float"},
               {"strategy", by_rows ? "channel" : "group"},
               {"group_size", by_rows ? Json() : Json(format.block)},
               {"symmetric", !has_zero_points(format)},
               {"dynamic", false}};
  std::string name = "pack-quantized";
  if (!is_integer(type)) {
    const bool is_nvfp4 = info(format).has_global_scale();
    name = fmt::format("{}-{}", name_of(format.kind), info(format).bits < 8 ? name : "quantized");
    weights["scale_dtype"] = is_nvfp4 ? "torch.float8_e4m3fn" : "torch.uint8";
    if (is_nvfp4) weights["strategy"] = "tensor_group";
  }
  // Under the usual name, transformers would give a stack random values, and only warn.
  if (type.shape.size() == 3) name += "-with-qfuse-stacks";
  const Json group{{"targets", {"Linear"}}, {"format", name}, {"weights", weights}};
  return {{"quant_method", "compressed-tensors"},
          {"quantization_status", "compressed"},
          {"format", name},
          {"config_groups", {{"group_0", group}}},
          {"ignore", left}};
}

// The files do not name the width of a code or the size of a group, but their shapes show both.
IntegerGrid integer_grid(const ModelFiles& model, const std::string& name, std::int64_t groups) {
  const Extents& words = model.at(name + kPacked).type.shape;
  const Extents shape = load_integers(model, name + kShape);
  if (shape.size() != words.size() || element_count(shape) == 0 ||
      with_columns(shape, words.back()) != words || 32 * words.back() % shape.back() != 0) {
    fail("its words {} do not hold codes of the shape {}", words, shape);
  }
  const DType dtype = float_dtype(model, name + kScales);
  WeightType type{for_source(integer_format(32 * words.back() / shape.back()), dtype), shape,
                  dtype};
  type.format.symmetric = !model.has(name + kZeroPoints);
  expect(model, name + kScales, {info(dtype).file_name}, with_columns(shape, groups));
  if (!type.format.symmetric) {
    expect(model, name + kZeroPoints, {"I32"}, ZeroPointFields(type, groups).shape());
  }
  if (model.has(name + kGroups)) return {type, load_integers(model, name + kGroups), groups};
  if (shape.back() % groups != 0)
    fail("its {} columns do not make {} equal groups", shape.back(), groups);
  return {type, shape.back() / groups};
}

FoundWeight integer_weight(const ModelFiles& model, const std::string& name) {
  const Extents& scale_shape = model.at(name + kScales).type.shape;
  const std::int64_t groups =
      scale_shape.empty() ? 1 : std::max<std::int64_t>(scale_shape.back(), 1);
  const IntegerGrid grid = integer_grid(model, name, groups);
  const auto read = [&model, name, grid, groups] {
    const WeightType& type = grid.type();
    const int bits = info(type.format).bits;
    const std::span<const std::byte> packed = model.at(name + kPacked).bytes;
    HostTensors parts;
    if (type.reordered) {
      parts = grid.pack([codes = Fields(packed, bits), columns = type.shape.back()](
                            auto row, auto column) { return codes[row * columns + column]; });
    } else {
      parts.emplace("packed", HostTensor(DType::U8, shape_of(type, Part::Data), packed));
    }
    const std::vector<float> scales =
        model.file_of(name + kScales).load(name + kScales).to_floats();
    grid.add(Part::Scales, parts,
             [&](auto row, auto group) { return scales[row * groups + group]; });
    if (type.format.symmetric) return parts;
    const Fields zeros(model.at(name + kZeroPoints).bytes, bits);
    const ZeroPointFields fields(type, groups);
    grid.add(Part::ZeroPoints, parts,
             [&](auto row, auto group) { return zeros[fields.field(row, group)]; });
    return parts;
  };
  return {name, grid.type(), {}, read};
}

FoundWeight float_weight(const ModelFiles& model, const std::string& name, Format format,
                         const Extents& bytes) {
  const WeightType type{format, with_columns(bytes, bytes.back() * 8 / info(format).bits),
                        model_dtype(model)};
  const bool is_nvfp4 = info(format).has_global_scale();
  expect(model, name + kScales, {is_nvfp4 ? kE4m3 : "U8"}, shape_of(type, Part::Scales));
  if (model.has(name + kGroups)) fail("it has a g_idx, which qfuse reads only for integers");
  const auto read = [&model, name, type, is_nvfp4] {
    HostTensors parts;
    load_part(model, data_key(name, type), type, Part::Data, parts);
    load_part(model, name + kScales, type, Part::Scales, parts);
    if (!is_nvfp4) return parts;
    const std::vector<float> scales = load_global_scales(model, name + kStoredGlobalScale, type);
    parts.emplace(kGlobalScale, HostTensor::from_floats(DType::F32, {std::ssize(scales)}, scales));
    return parts;
  };
  return {name, type, {}, read};
}

std::optional<FoundWeight> weight_at(const ModelFiles& model, const std::string& key) {
  const StoredType& data = model.at(key).type;
  const std::string name = stem_of(key, kPacked).value_or(key);
  if (!model.has(name + kScales) || data.shape.size() < 2) return {};
  const bool has_exponents = model.at(name + kScales).type.dtype == "U8";
  if (name == key) {
    if (data.dtype != kE4m3 || !has_exponents) return {};
    return float_weight(model, name, mxfp8(), data.shape);
  }
  if (data.dtype == "I32") return integer_weight(model, name);
  if (data.dtype != "U8" || has_exponents == model.has(name + kStoredGlobalScale)) {
    fail("it is neither NVFP4, with a '{}{}', nor MXFP4, INT4 or INT2", name, kStoredGlobalScale);
  }
  return float_weight(model, name, has_exponents ? mxfp4() : nvfp4(), data.shape);
}

}  // namespace

const WrittenLayout kCompressedTensorsLayout{declare, write, settings, /*records_dtype=*/false};

std::optional<FoundWeight> recognize_compressed_tensors(const ModelFiles& model,
                                                        const std::string& key) {
  std::optional<FoundWeight> found = weight_at(model, key);
  if (!found) return {};
  if (model.is_folder() && !model.quantization().value("transform_config", Json()).empty()) {
    fail("the model has a transform_config, which qfuse cannot apply");
  }
  found->keys = {key};
  for (const char* const suffix : {kScales, kStoredGlobalScale, kShape, kZeroPoints, kGroups}) {
    if (model.has(found->name + suffix)) found->keys.push_back(found->name + suffix);
  }
  return found;
}

}  // namespace qfuse::io
