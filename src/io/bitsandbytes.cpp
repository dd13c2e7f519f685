// The tensors of a bitsandbytes Linear4bit.
#include <algorithm>

#include "formats/nested.cuh"
#include "io/checkpoint.hpp"
#include "support/json.hpp"
#include "support/named.hpp"

namespace qfuse::io {
namespace {

constexpr std::string_view kStateMarker = ".quant_state.bitsandbytes__";
constexpr int kCodes = 16;
constexpr const char* kNestedScales = ".nested_absmax";

struct TorchDType {
  std::string_view name;
  DType dtype;
};

constexpr std::array<TorchDType, 3> kTorchDTypes{
    {{"bfloat16", DType::BF16}, {"float16", DType::F16}, {"float32", DType::F32}}};

std::string state_key(const QuantizedWeight& weight) {
  return fmt::format("{}{}{}", weight.name, kStateMarker, name_of(weight.format.kind));
}

// The tensors besides the packed bytes.
std::vector<std::pair<Part, std::string>> statistics_of(const QuantizedWeight& weight) {
  std::vector<std::pair<Part, std::string>> keys{{Part::Scales, weight.name + ".absmax"}};
  if (weight.format.nested) {
    keys.emplace_back(Part::NestedScales, weight.name + kNestedScales);
    keys.emplace_back(Part::NestedMap, weight.name + ".nested_quant_map");
  }
  return keys;
}

// Spaced and ordered as Python writes it, so that files are equal byte for byte. Only the offset
// has more digits: the text's length must be known before its value is.
std::string state_text(const QuantizedWeight& weight, double nested_offset) {
  const std::string nesting = fmt::format(
      R"(, "nested_blocksize": {}, "nested_dtype": "float32", "nested_offset": {:.16e})",
      device::Nesting::kBlock, nested_offset);
  return fmt::format(R"({{"quant_type": "{}", "blocksize": {}, "dtype": "{}", "shape": {}{}}})",
                     name_of(weight.format.kind), weight.format.block,
                     std::ranges::find(kTorchDTypes, weight.dtype, &TorchDType::dtype)->name,
                     weight.shape, weight.format.nested ? nesting : "");
}

void declare(const QuantizedWeight& weight, SafetensorsWriter::Contents& contents,
             Metadata& /*metadata*/) {
  contents.emplace_back(weight.name, stored_type(DType::U8, {shape_of(weight, Part::Data)[0], 1}));
  for (const auto& [part, key] : statistics_of(weight)) {
    contents.emplace_back(key, stored_type(weight, part));
  }
  contents.emplace_back(weight.name + ".quant_map", stored_type(DType::F32, {kCodes}));
  contents.emplace_back(state_key(weight),
                        stored_type(DType::U8, {std::ssize(state_text(weight, 0))}));
}

void write(const QuantizedWeight& weight, const HostTensors& parts, SafetensorsWriter& file) {
  auto code_book =
      weight.format.kind == FormatKind::NF4 ? device::Nf4Code::values() : device::Fp4Code::values();
  for (float& value : code_book.items) value += 0.0F;  // bitsandbytes saves FP4's -0 as +0
  const std::string state =
      state_text(weight, weight.format.nested ? parts.at("nested_offset").to_floats()[0] : 0);
  file.write(weight.name, parts.at("packed").bytes());
  for (const auto& [part, key] : statistics_of(weight)) {
    file.write(key, parts.find(name_of(part))->second.bytes());
  }
  file.write(weight.name + ".quant_map", std::as_bytes(std::span(code_book.items)));
  file.write(state_key(weight), std::as_bytes(std::span(state)));
}

std::optional<FoundWeight> recognize(const SafetensorsReader& file, const std::string& key) {
  const std::size_t marker = key.rfind(kStateMarker);
  if (marker == std::string::npos) return {};
  const Json state = parse_json(as_text(file.at(key).bytes));
  const std::string name = key.substr(0, marker);
  const Format format =
      format_named(string_member(state, "quant_type"), int_member(state, "blocksize"));
  FoundWeight found{
      {name, format, row_named(kTorchDTypes, string_member(state, "dtype"), "dtype").dtype,
       sizes_member(state, "shape")},
      {key, name, name + ".quant_map"}};
  if (&layout_of(format) != &kBitsandbytesLayout || key != state_key(found.weight)) {
    fail("its quant_type is {}, which does not fit its name", name_of(format.kind));
  }
  found.weight.format.nested = file.has(name + kNestedScales);
  for (const auto& statistic : statistics_of(found.weight)) found.keys.push_back(statistic.second);
  return found;
}

HostTensor read_nested_offset(const SafetensorsReader& file, const QuantizedWeight& weight) {
  const Json state = parse_json(as_text(file.at(state_key(weight)).bytes));
  const Json& offset = member(state, "nested_offset");
  if (int_member(state, "nested_blocksize") != device::Nesting::kBlock || !offset.is_number()) {
    fail("'{}' needs a nested_blocksize of 256 and a numeric nested_offset", state_key(weight));
  }
  return HostTensor::from_floats(DType::F32, {1}, std::array{offset.get<float>()});
}

HostTensors read(const SafetensorsReader& file, const QuantizedWeight& weight) {
  HostTensors parts;
  // Any storage dtype is only a label on the same bytes.
  parts.emplace("packed",
                HostTensor(DType::U8, shape_of(weight, Part::Data), file.at(weight.name).bytes));
  for (const auto& [part, key] : statistics_of(weight)) load_part(file, key, weight, part, parts);
  if (weight.format.nested) parts.emplace("nested_offset", read_nested_offset(file, weight));
  return parts;
}

}  // namespace

const CheckpointLayout kBitsandbytesLayout{declare, write, recognize, read};

}  // namespace qfuse::io
