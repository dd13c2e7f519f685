// The tensors of a bitsandbytes Linear4bit.
#include <algorithm>

#include "formats/dtypes.hpp"
#include "formats/nested.cuh"
#include "io/layouts/stored.hpp"

namespace qfuse::io {
namespace {

constexpr std::string_view kStateMarker = ".quant_state.bitsandbytes__";
constexpr int kCodes = 16;
constexpr const char* kNestedScales = ".nested_absmax";
constexpr const char* kCodeBook = ".quant_map";

DType dtype_in(const Json& state) {
  const std::string& name = string_member(state, "dtype");
  if (const std::optional<DType> dtype = dtype_with_long_name(name)) return *dtype;
  fail("unknown dtype '{}'; allowed: bfloat16, float16, float32", name);
}

std::string state_key(const std::string& name, Format format) {
  return fmt::format("{}{}{}", name, kStateMarker, name_of(format.kind));
}

// The tensors besides the packed bytes.
std::vector<std::pair<Part, std::string>> statistics_of(const std::string& name, Format format) {
  std::vector<std::pair<Part, std::string>> keys{{Part::Scales, name + ".absmax"}};
  if (format.nested) {
    keys.emplace_back(Part::NestedScales, name + kNestedScales);
    keys.emplace_back(Part::NestedMap, name + ".nested_quant_map");
  }
  return keys;
}

// Spaced and ordered as Python writes it, so that files are equal byte for byte. Only the offset
// has more digits: the text's length must be known before its value is.
std::string state_text(const WeightType& type, double nested_offset) {
  const std::string nesting = fmt::format(
      R"(, "nested_blocksize": {}, "nested_dtype": "float32", "nested_offset": {:.16e})",
      device::Nesting::kBlock, nested_offset);
  return fmt::format(R"({{"quant_type": "{}", "blocksize": {}, "dtype": "{}", "shape": {}{}}})",
                     name_of(type.format.kind), type.format.block, info(type.dtype).long_name,
                     type.shape, type.format.nested ? nesting : "");
}

void declare(const std::string& name, const WeightType& type,
             SafetensorsWriter::Contents& contents) {
  contents.emplace_back(name, stored_type(DType::U8, {shape_of(type, Part::Data)[0], 1}));
  for (const auto& [part, key] : statistics_of(name, type.format)) {
    contents.emplace_back(key, stored_type(type, part));
  }
  contents.emplace_back(name + kCodeBook, stored_type(DType::F32, {kCodes}));
  contents.emplace_back(state_key(name, type.format),
                        stored_type(DType::U8, {std::ssize(state_text(type, 0))}));
}

void write(const std::string& name, const Weight& weight, SafetensorsWriter& file) {
  const Format format = weight.type.format;
  auto code_book =
      format.kind == FormatKind::NF4 ? device::Nf4Code::values() : device::Fp4Code::values();
  for (float& value : code_book.items) value += 0.0F;  // bitsandbytes saves FP4's -0 as +0
  const std::string state =
      state_text(weight.type, format.nested ? weight.parts.at("nested_offset").to_floats()[0] : 0);
  file.write(name, weight.parts.at("packed").bytes());
  for (const auto& [part, key] : statistics_of(name, format)) {
    file.write(key, weight.parts.find(name_of(part))->second.bytes());
  }
  file.write(name + kCodeBook, std::as_bytes(std::span(code_book.items)));
  file.write(state_key(name, format), std::as_bytes(std::span(state)));
}

Json settings(const WeightType& type, const std::vector<std::string>& left) {
  return {{"quant_method", "bitsandbytes"},
          {"load_in_4bit", true},
          {"load_in_8bit", false},
          {"bnb_4bit_quant_type", name_of(type.format.kind)},
          {"bnb_4bit_use_double_quant", type.format.nested},
          {"bnb_4bit_compute_dtype", info(type.dtype).long_name},
          {"bnb_4bit_quant_storage", "uint8"},
          {"llm_int8_skip_modules", left}};
}

float nested_offset_in(const Json& state) {
  const Json& offset = member(state, "nested_offset");
  if (int_member(state, "nested_blocksize") != device::Nesting::kBlock || !offset.is_number()) {
    fail("it needs a nested_blocksize of 256 and a numeric nested_offset");
  }
  return offset.get<float>();
}

}  // namespace

const WrittenLayout kBitsandbytesLayout{declare, write, settings, /*records_dtype=*/true};

std::optional<FoundWeight> recognize_bitsandbytes(const ModelFiles& model, const std::string& key) {
  const std::size_t marker = key.rfind(kStateMarker);
  if (marker == std::string::npos) return {};
  const Json state = parse_json(as_text(model.at(key).bytes));
  const std::string name = key.substr(0, marker);
  WeightType type{format_named(string_member(state, "quant_type"), int_member(state, "blocksize")),
                  sizes_member(state, "shape"), dtype_in(state)};
  if (&layout_of(type.format) != &kBitsandbytesLayout || key != state_key(name, type.format)) {
    fail("its quant_type is {}, which does not fit its name", name_of(type.format.kind));
  }
  type.format.nested = model.has(name + kNestedScales);
  const std::array offset{type.format.nested ? nested_offset_in(state) : 0};

  const auto read = [&model, name, type, offset] {
    HostTensors parts;
    // Any storage dtype is only a label on the same bytes.
    parts.emplace("packed",
                  HostTensor(DType::U8, shape_of(type, Part::Data), model.at(name).bytes));
    for (const auto& [part, stored] : statistics_of(name, type.format)) {
      load_part(model, stored, type, part, parts);
    }
    if (type.format.nested) {
      parts.emplace("nested_offset", HostTensor::from_floats(DType::F32, {1}, offset));
    }
    return parts;
  };
  FoundWeight found{name, type, {key, name}, read};
  if (model.has(name + kCodeBook)) found.keys.push_back(name + kCodeBook);
  for (const auto& statistic : statistics_of(name, type.format)) {
    found.keys.push_back(statistic.second);
  }
  return found;
}

}  // namespace qfuse::io
