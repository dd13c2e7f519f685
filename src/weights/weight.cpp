#include "weights/weight.hpp"

#include "formats/format_json.hpp"
#include "formats/formats.hpp"
#include "ir/binding.hpp"
#include "qfuse/ops.hpp"
#include "qfuse/reference.hpp"
#include "support/fail.hpp"

namespace qfuse {
namespace {

constexpr const char* kVersionKey = "qfuse_weight";
constexpr int kVersion = 1;

}  // namespace

Extents shape_of(const WeightType& type, Part part) {
  Extents shape = type.shape;
  to_part_shape(type.format, part, 1, shape);
  return shape;
}

std::int64_t matrix_count(const WeightType& type) {
  return type.shape.size() == 3 ? type.shape[0] : 1;
}

HostTensor global_scales(const WeightType& type, float scale) {
  return HostTensor::from_floats(DType::F32, {matrix_count(type)},
                                 std::vector(matrix_count(type), scale));
}

Quantized weight_input(Fusion& fusion, const std::string& name, const WeightType& type) {
  const auto part = [&](const char* suffix, DType dtype, std::int64_t count) {
    return fusion.input(ir::part_name(name, suffix), dtype, {count});
  };
  if (!is_float(type.dtype)) fail("a weight cannot stand for {} values", name_of(type.dtype));
  std::optional<Value> global_scale;
  if (info(type.format).has_global_scale()) {
    global_scale = part(kGlobalScale, DType::F32, matrix_count(type));
  }
  Quantized weight = fusion.input(name, for_source(type.format, type.dtype),
                                  Shape(type.shape.begin(), type.shape.end()), global_scale);
  if (type.reordered) {
    if (type.shape.empty()) fail("a scalar has no columns to reorder");
    weight.reordering = {part(kColumnOrder, DType::I32, type.shape.back()),
                         part(kColumnPlaces, DType::I32, type.shape.back())};
  }
  return weight;
}

Fusion dequantizing_fusion(const WeightType& type, DType dtype) {
  Fusion fusion;
  fusion.output("output", dequantize(weight_input(fusion, "", type), dtype));
  return fusion;
}

std::vector<TensorSpec> WeightType::parts() const {
  Fusion fusion;
  weight_input(fusion, "", *this);
  return ir::specs_of(fusion.graph(), fusion.graph().input_ports(), {});
}

std::string WeightType::to_json() const {
  OrderedJson json{{kVersionKey, kVersion}};
  add_format(for_source(format, dtype), json);
  json.update(OrderedJson{{"shape", shape}, {"dtype", name_of(dtype)}, {"reordered", reordered}});
  return json.dump();
}

WeightType WeightType::from_json(std::string_view text) {
  const Json json = parse_json(text);
  if (const int version = int_member(json, kVersionKey); version != kVersion) {
    fail("the weight's type has version {}; this qfuse reads version {}", version, kVersion);
  }
  std::vector<std::string_view> keys{kVersionKey, "shape", "dtype", "reordered"};
  keys.insert(keys.end(), kFormatKeys.begin(), kFormatKeys.end());
  allow_only(json, keys);
  return {format_from(json), sizes_member(json, "shape"), dtype_named(string_member(json, "dtype")),
          bool_member(json, "reordered")};
}

Weight::Weight(WeightType weight_type, HostTensors weight_parts)
    : type(std::move(weight_type)), parts(std::move(weight_parts)) {
  type.format = for_source(type.format, type.dtype);
  Fusion fusion;
  weight_input(fusion, "", type);
  ir::bind(fusion.graph(), ir::views_of(parts), nullptr);
}

HostTensors Weight::named(const std::string& name) const {
  HostTensors inputs;
  for (const auto& [part, tensor] : parts) inputs.emplace(ir::part_name(name, part), tensor);
  return inputs;
}

HostTensor dequantize(const Weight& weight, std::optional<DType> dtype) {
  const Fusion fusion = dequantizing_fusion(weight.type, dtype.value_or(weight.type.dtype));
  return std::move(evaluate(fusion, weight.parts).at("output"));
}

reference::ReadParts bytes_of_parts(const Weight& weight) {
  reference::ReadParts parts;
  for (const Part part : parts_of(weight.type.format)) {
    parts[part] = weight.parts.find(name_of(part))->second.bytes();
  }
  return parts;
}

double sampled_error(const Weight& weight, const HostTensor& original) {
  const Format format = weight.type.format;
  reference::Encoding encoding{format, block_size(format, weight.type.shape.back())};
  if (info(format).has_global_scale()) {
    encoding.global_scales = {weight.parts.at(kGlobalScale).to_floats()[0]};
  }
  return reference::sampled_error(bytes_of_parts(weight), encoding,
                                  {original.dtype(), original.bytes()});
}

}  // namespace qfuse
