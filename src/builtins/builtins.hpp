// The fusions that the command line and the benchmark know by name.
#pragma once

#include <optional>

#include "qfuse/fusion.hpp"

namespace qfuse::builtins {

struct InputType {
  DType dtype;
  Shape shape;
};

// A quantized output or input has no name prefix: "packed", "scales", "global_scale".

// input, global_scale -> packed, scales. Without `global_scale`, NVFP4 gives the one it computed.
Fusion quantize(Format format, const InputType& input,
                const std::optional<InputType>& global_scale);

struct GroupedInputs {
  InputType input;
  InputType input_offsets;
  std::optional<InputType> output_offsets;
  std::optional<InputType> global_scale;
};

Fusion grouped_quantize(Format format, const GroupedInputs& inputs);

// packed, scales, global_scale -> output
Fusion dequantize(Format format, const InputType& output);

struct MatmulInputs {
  InputType x;
  Shape weight_shape;
  std::optional<DType> weight_dtype;  // if given, "weight" is a float tensor to quantize first
  std::optional<InputType> bias;
  std::optional<InputType> global_scale;  // for quantizing the weight
};

// x, weight, bias -> y
Fusion matmul(Format format, const MatmulInputs& inputs);

}  // namespace qfuse::builtins
