// The fusions that the command line and the benchmark know by name.
#pragma once

#include <optional>

#include "qfuse/fusion.hpp"
#include "qfuse/offsets.hpp"

namespace qfuse::builtins {

struct InputType {
  DType dtype;
  Shape shape;
};

// A quantized output or input has no name prefix: "packed", "scales", and so on.

// input, global_scale, nested_offset -> packed, scales, ... What is left out is computed.
Fusion quantize(Format format, const InputType& input, const std::optional<InputType>& global_scale,
                const std::optional<InputType>& nested_offset = {});

struct GroupedInputs {
  InputType input;
  InputType input_offsets;
  std::optional<InputType> output_offsets;
  std::optional<InputType> global_scale;
  OffsetConvention convention = OffsetConvention::Starts;
};

Fusion grouped_quantize(Format format, const GroupedInputs& inputs);

// packed, scales, ... -> output
Fusion dequantize(Format format, const InputType& output);

struct MatmulInputs {
  InputType x;
  Shape weight_shape;
  std::optional<DType> weight_dtype;  // if given, "weight" is a float tensor to quantize first
  std::optional<InputType> bias;
  std::optional<InputType> global_scale;     // of the weight
  std::optional<InputType> input_offsets{};  // if given, the matmul is grouped
  OffsetConvention convention = OffsetConvention::Starts;
  bool quantizes_x = false;  // to the weight's format, with swizzled or grouped scales
};

// x, weight, bias, input_offsets -> y
Fusion matmul(Format format, const MatmulInputs& inputs);

}  // namespace qfuse::builtins
