#include "cli/fusion_source.hpp"

#include "builtins/builtins.hpp"
#include "formats/formats.hpp"
#include "formats/offsets.hpp"
#include "ir/graph.hpp"
#include "support/fail.hpp"

namespace qfuse::cli {
namespace {

using builtins::InputType;

constexpr std::int64_t kDefaultRows = 16;
constexpr std::int64_t kDefaultWidth = 4096;
constexpr std::int64_t kDefaultGroups = 8;

// The types of a built-in's inputs: those in the file, or else those that the flags describe.
class InputTypes {
 public:
  InputTypes(const FusionFlags& flags, const io::SafetensorsReader* file)
      : flags_(flags), file_(file) {}

  InputType required(const std::string& name, InputType described) const {
    if (file_ == nullptr) return described;
    const io::StoredType& type = file_->at(name).type;
    const std::optional<DType> dtype = dtype_of(type);
    if (!dtype)
      fail("input '{}' is {}; it must be {}", name, type.dtype,
           is_float(described.dtype) ? "BF16, F16 or F32" : "I32");
    return {*dtype, Shape(type.shape.begin(), type.shape.end())};
  }

  std::optional<InputType> optional(const std::string& name, InputType described,
                                    bool when_described) const {
    if (file_ != nullptr ? !file_->has(name) : !when_described) return {};
    return required(name, std::move(described));
  }

  InputType floats(Shape shape) const {
    return {dtype_named(flags_.dtype.value_or("bf16")), std::move(shape)};
  }

  // Their number is left open, so that a kernel in the cache serves other files too.
  InputType rows(const std::string& name) const {
    InputType type = required(name, floats({"m", k()}));
    if (type.shape.size() == 2) type.shape[0] = "m";
    return type;
  }

  OffsetConvention convention() const {
    return offset_convention_named(flags_.offsets.value_or("starts"));
  }
  InputType offsets() const {
    return {DType::I32, {groups() + info(convention()).extra_entries()}};
  }
  std::int64_t groups() const { return flags_.groups.value_or(kDefaultGroups); }
  std::int64_t n() const { return flags_.n.value_or(kDefaultWidth); }
  std::int64_t k() const { return flags_.k.value_or(kDefaultWidth); }

  std::optional<InputType> global_scale(Format format) const {
    if (!info(format).has_global_scale() || flags_.compute_global_scale) return {};
    return optional("global_scale", {DType::F32, {1}}, true);
  }

 private:
  const FusionFlags& flags_;
  const io::SafetensorsReader* file_;
};

Format format_from(const FusionFlags& flags, const char* usual) {
  return flags.format_flags.applied_to(flags.format.value_or(usual));
}

std::optional<Fusion> builtin_from(const FusionFlags& flags, const io::SafetensorsReader* file) {
  const InputTypes types(flags, file);
  if (flags.fusion == "quantize") {
    const Format format = format_from(flags, "nf4");
    return builtins::quantize(
        format, types.rows("input"), types.global_scale(format),
        format.nested ? types.optional("nested_offset", {DType::F32, {1}}, false) : std::nullopt);
  }
  if (flags.fusion == "grouped-quantize") {
    const Format format = format_from(flags, "nvfp4");
    return builtins::grouped_quantize(
        format, {types.rows("input"), types.required("input_offsets", types.offsets()),
                 types.optional("output_offsets", types.offsets(), false),
                 types.global_scale(format), types.convention()});
  }
  const bool is_grouped = flags.fusion == "grouped-matmul";
  if (flags.fusion != "matmul" && !is_grouped) return {};
  const Format format = format_from(flags, "nf4");
  const auto for_each_expert = [&](Shape shape) {
    if (is_grouped) shape.insert(shape.begin(), types.groups());
    return types.floats(std::move(shape));
  };
  const InputType weight = types.required("weight", for_each_expert({types.n(), types.k()}));
  builtins::MatmulInputs inputs{
      types.rows("x"), weight.shape,
      file != nullptr || flags.quantize_weight ? std::optional(weight.dtype) : std::nullopt,
      types.optional("bias", for_each_expert({types.n()}), flags.bias), types.global_scale(format)};
  inputs.quantizes_x = flags.quantize_x;
  if (is_grouped) {
    inputs.input_offsets = types.required("input_offsets", types.offsets());
    inputs.convention = types.convention();
  }
  return builtins::matmul(format, inputs);
}

Fusion read_fusion_file(const FusionFlags& flags) {
  std::error_code absent;
  if (!std::filesystem::exists(flags.fusion, absent)) {
    fail(
        "'{}' is neither a file nor a built-in; the built-ins are quantize, grouped-quantize, "
        "matmul, grouped-matmul",
        flags.fusion);
  }
  if (flags.format || flags.format_flags.any() || flags.offsets || flags.dtype || flags.bias ||
      flags.quantize_x || flags.compute_global_scale) {
    fail("'{}' is a file, which sets its own formats and dtypes; those flags are for built-ins",
         flags.fusion);
  }
  const std::string text = read_file(flags.fusion, ir::kMaxFileBytes);
  try {
    return Fusion::from_json(text);
  } catch (const Error& error) {
    fail("'{}': {}", flags.fusion, error.what());
  }
}

}  // namespace

SizedFusion fusion_from(const FusionFlags& flags, const io::SafetensorsReader* inputs) {
  const std::optional<Fusion> builtin = builtin_from(flags, inputs);
  SizedFusion result{builtin ? *builtin : read_fusion_file(flags), flags.sizes};
  if (inputs != nullptr) return result;

  // -m, -n and -k give the symbols of those names. A dump needs some size for all others too.
  const ir::Graph& graph = result.fusion.graph();
  for (const ir::Port& port : graph.input_ports()) {
    for (const Dim& dim : graph[port.buffer.node].type.shape) {
      if (dim.is_fixed()) continue;
      const auto& flag = dim.symbol == "n" ? flags.n : dim.symbol == "k" ? flags.k : flags.m;
      result.sizes.try_emplace(dim.symbol, flag.value_or(kDefaultRows));
    }
  }
  return result;
}

}  // namespace qfuse::cli
