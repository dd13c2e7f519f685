// Quantized weights in host memory, whichever tool made them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "qfuse/fusion.hpp"
#include "qfuse/tensor.hpp"

namespace qfuse {

/// All that a fusion must know of a weight.
struct WeightType {
  Format format;
  Extents shape;              ///< [N, K], or [E, N, K] for a stack of experts
  DType dtype = DType::BF16;  ///< before quantizing
  bool reordered = false;     ///< its columns are sorted by group, as GPTQ's act-order needs

  /// "packed", "scales" and what else it has. NVFP4 has a global scale for each matrix.
  std::vector<TensorSpec> parts() const;

  std::string to_json() const;
  static WeightType from_json(std::string_view text);

  bool operator==(const WeightType&) const = default;
};

struct Weight {
  /// Refuses parts that do not fit the type.
  Weight(WeightType weight_type, HostTensors weight_parts);

  /// The parts as the inputs of a fusion in which the weight has this name.
  HostTensors named(const std::string& name) const;

  WeightType type;
  HostTensors parts;
};

/// Adds each part as the input `name.part`.
Quantized weight_input(Fusion& fusion, const std::string& name, const WeightType& type);

/// On the CPU. By default the result has the weight's own dtype.
HostTensor dequantize(const Weight& weight, std::optional<DType> dtype = {});

enum class Axis { N, K };

/// The rows or columns from `begin` up to `end`, with exactly the values that they had. Nested
/// statistics become plain ones, and blocks shrink as far as the cut needs and the format allows.
Weight slice(const Weight& weight, Axis axis, std::int64_t begin, std::int64_t end);

/// Joins matrices of one type into [E, N, K], for grouped_matmul. Each `per_expert` of them, such
/// as a gate and its up, are first joined along N; those must have the same global scale.
Weight stack(std::span<const Weight> matrices, int per_expert = 1);

}  // namespace qfuse
