// The tensors of a bitsandbytes Linear4bit.
#include <algorithm>

#include "formats/dispatch.hpp"
#include "formats/dtypes.hpp"
#include "io/checkpoint.hpp"
#include "support/json.hpp"
#include "support/named.hpp"

namespace qfuse::io {
namespace {

constexpr std::string_view kStateMarker = ".quant_state.bitsandbytes__";
constexpr int kCodes = 16;
constexpr int kNestedCodes = 256;

struct TorchDType {
  std::string_view name;
  DType dtype;
};

constexpr std::array<TorchDType, 3> kTorchDTypes{
    {{"bfloat16", DType::BF16}, {"float16", DType::F16}, {"float32", DType::F32}}};

std::string state_key(const QuantizedWeight& weight) {
  return fmt::format("{}{}{}", weight.name, kStateMarker, name_of(weight.format.kind));
}

// Spaced and ordered as Python writes it, so that files are equal byte for byte.
std::string state_text(const QuantizedWeight& weight) {
  return fmt::format(R"({{"quant_type": "{}", "blocksize": {}, "dtype": "{}", "shape": {}}})",
                     name_of(weight.format.kind), weight.format.block,
                     std::ranges::find(kTorchDTypes, weight.dtype, &TorchDType::dtype)->name,
                     weight.shape);
}

void declare(const QuantizedWeight& weight, SafetensorsWriter::Contents& contents,
             Metadata& /*metadata*/) {
  contents.emplace_back(weight.name, stored_type(DType::U8, {packed_shape(weight)[0], 1}));
  contents.emplace_back(weight.name + ".absmax", stored_type(DType::F32, scales_shape(weight)));
  contents.emplace_back(weight.name + ".quant_map", stored_type(DType::F32, {kCodes}));
  contents.emplace_back(state_key(weight),
                        stored_type(DType::U8, {std::ssize(state_text(weight))}));
}

void write(const QuantizedWeight& weight, const HostTensors& parts, SafetensorsWriter& file) {
  std::array<float, kCodes> code_book{};
  with_scaling(weight.format, [&]<class Scaling>(Scaling) {
    // Adding zero turns FP4's -0 into the +0 that bitsandbytes saves.
    for (int i = 0; i < kCodes; ++i) code_book[i] = Scaling::Code::values()[i] + 0.0F;
  });
  const std::string state = state_text(weight);
  file.write(weight.name, parts.at("packed").bytes());
  file.write(weight.name + ".absmax", parts.at("scales").bytes());
  file.write(weight.name + ".quant_map", std::as_bytes(std::span(code_book)));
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
      {key, name}};
  if (&layout_of(format) != &kBitsandbytesLayout || key != state_key(found.weight)) {
    fail("its quant_type is {}, which does not fit its name", name_of(format.kind));
  }
  for (const char* const suffix :
       {".absmax", ".quant_map", ".nested_absmax", ".nested_quant_map"}) {
    if (file.has(name + suffix)) found.keys.push_back(name + suffix);
  }
  return found;
}

// Nested statistics are a small part of the data, and are widened to plain scales on loading.
HostTensor read_nested_scales(const SafetensorsReader& file, const QuantizedWeight& weight) {
  const Json state = parse_json(as_text(file.at(state_key(weight)).bytes));
  const int group = int_member(state, "nested_blocksize");
  const Json& offset = member(state, "nested_offset");
  if (group == 0 || !offset.is_number()) {
    fail("'{}' needs a positive nested_blocksize and a numeric nested_offset", state_key(weight));
  }
  const Extents shape = scales_shape(weight);
  const HostTensor codes = load_as(file, weight.name + ".absmax", DType::U8, shape);
  const std::vector<float> code_book =
      load_as(file, weight.name + ".nested_quant_map", DType::F32, {kNestedCodes}).to_floats();
  const std::vector<float> group_scales =
      load_as(file, weight.name + ".nested_absmax", DType::F32, {device::ceil_div(shape[0], group)})
          .to_floats();
  std::vector<float> scales(shape[0]);
  for (std::size_t i = 0; i < scales.size(); ++i) {
    scales[i] = device::mul_ftz(code_book[std::to_integer<int>(codes.bytes()[i])],
                                group_scales[i / group]) +
                offset.get<float>();
  }
  return HostTensor::from_floats(DType::F32, shape, scales);
}

HostTensors read(const SafetensorsReader& file, const QuantizedWeight& weight) {
  HostTensors parts;
  // Any storage dtype is only a label on the same bytes.
  parts.emplace("packed", HostTensor(DType::U8, packed_shape(weight), file.at(weight.name).bytes));
  parts.emplace("scales",
                file.has(weight.name + ".nested_absmax")
                    ? read_nested_scales(file, weight)
                    : load_as(file, weight.name + ".absmax", DType::F32, scales_shape(weight)));
  return parts;
}

}  // namespace

const CheckpointLayout kBitsandbytesLayout{declare, write, recognize, read};

}  // namespace qfuse::io
