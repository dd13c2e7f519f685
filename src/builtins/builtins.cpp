#include "builtins/builtins.hpp"

#include "qfuse/ops.hpp"

namespace qfuse::builtins {
namespace {

Value add_input(Fusion& fusion, const char* name, const InputType& type) {
  return fusion.input(name, type.dtype, type.shape);
}

std::optional<Value> add_input(Fusion& fusion, const char* name,
                               const std::optional<InputType>& type) {
  if (!type) return {};
  return add_input(fusion, name, *type);
}

Quantized add_quantized_input(Fusion& fusion, const char* name, Format format,
                              const InputType& input, const std::optional<InputType>& global_scale,
                              const std::optional<InputType>& nested_offset = {}) {
  const Value x = add_input(fusion, name, input);
  return qfuse::quantize(x, format,
                         {add_input(fusion, "global_scale", global_scale),
                          add_input(fusion, "nested_offset", nested_offset)});
}

Factor quantized_x(const Value& x, Format format, const std::optional<Value>& offsets,
                   OffsetConvention convention) {
  if (offsets) return grouped_block_quantize(x, format, *offsets, {.convention = convention});
  format.layout = ScaleLayout::Swizzled;
  return qfuse::quantize(x, format);
}

}  // namespace

Fusion quantize(Format format, const InputType& input, const std::optional<InputType>& global_scale,
                const std::optional<InputType>& nested_offset) {
  Fusion fusion;
  fusion.output("",
                add_quantized_input(fusion, "input", format, input, global_scale, nested_offset));
  return fusion;
}

Fusion grouped_quantize(Format format, const GroupedInputs& inputs) {
  Fusion fusion;
  const Value x = add_input(fusion, "input", inputs.input);
  const Value offsets = add_input(fusion, "input_offsets", inputs.input_offsets);
  const GroupedOptions options{add_input(fusion, "global_scale", inputs.global_scale),
                               add_input(fusion, "output_offsets", inputs.output_offsets),
                               inputs.convention};
  fusion.output("", grouped_block_quantize(x, format, offsets, options));
  return fusion;
}

Fusion dequantize(Format format, const InputType& output) {
  Fusion fusion;
  fusion.output("output", qfuse::dequantize(fusion.input("", format, output.shape), output.dtype));
  return fusion;
}

Fusion matmul(Format format, const MatmulInputs& inputs) {
  Fusion fusion;
  const Value x = add_input(fusion, "x", inputs.x);
  const Quantized weight =
      inputs.weight_dtype
          ? add_quantized_input(fusion, "weight", format,
                                {*inputs.weight_dtype, inputs.weight_shape}, inputs.global_scale)
          : fusion.input("weight", format, inputs.weight_shape,
                         add_input(fusion, "weight.global_scale", inputs.global_scale));
  const std::optional<Value> bias = add_input(fusion, "bias", inputs.bias);
  const std::optional<Value> offsets = add_input(fusion, "input_offsets", inputs.input_offsets);
  const Factor rows =
      inputs.quantizes_x ? quantized_x(x, format, offsets, inputs.convention) : Factor(x);
  if (offsets) {
    fusion.output("y",
                  grouped_matmul(rows, weight, *offsets, {bias, x.dtype(), inputs.convention}));
  } else if (bias) {
    // The bias meets the fp32 sum, so the result is rounded once.
    fusion.output("y", cast(qfuse::matmul(rows, weight, DType::F32) + *bias, x.dtype()));
  } else {
    fusion.output("y", qfuse::matmul(rows, weight, x.dtype()));
  }
  return fusion;
}

}  // namespace qfuse::builtins
