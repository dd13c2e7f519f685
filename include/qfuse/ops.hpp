// Math is fp32, and every value is rounded to its own dtype, whether or not it reaches memory.
#pragma once

#include <optional>
#include <utility>
#include <variant>

#include "qfuse/fusion.hpp"

namespace qfuse {

/// A value or a number. One operand of each op must be a value.
struct Operand {
  Operand(Value value) : content(std::move(value)) {}
  Operand(double number) : content(static_cast<float>(number)) {}

  std::variant<Value, float> content;
};

// Shapes broadcast as in NumPy. Two different dtypes give f32.
Value operator+(const Operand& a, const Operand& b);
Value operator-(const Operand& a, const Operand& b);
Value operator*(const Operand& a, const Operand& b);
Value operator/(const Operand& a, const Operand& b);
Value maximum(const Operand& a, const Operand& b);
Value minimum(const Operand& a, const Operand& b);

Value cast(const Value& x, DType dtype);
Value operator-(const Value& x);
Value abs(const Value& x);
Value relu(const Value& x);
Value exp(const Value& x);
Value tanh(const Value& x);
Value sqrt(const Value& x);
Value rsqrt(const Value& x);
Value sigmoid(const Value& x);
Value silu(const Value& x);
Value gelu(const Value& x);
Value gelu_tanh(const Value& x);

struct QuantizeOptions {
  /// NVFP4's multiplier, 2688 / amax, as one f32. By default it is computed from the input.
  std::optional<Value> global_scale{};
};

Quantized quantize(const Value& x, Format format, const QuantizeOptions& options = {});
Value dequantize(const Quantized& x, DType dtype);

struct GroupedOptions {
  /// As for quantize, or f32 [E] with one for each group.
  std::optional<Value> global_scale{};
  /// i32 [E]: each group's first row in the padded scales. By default groups follow one another.
  std::optional<Value> output_offsets{};
};

/// Quantizes x [M, K], whose rows are sorted by group, and gives its scales the grouped layout.
/// `offsets` is i32 [E]: the first row of each group.
Quantized grouped_block_quantize(const Value& x, Format format, const Value& offsets,
                                 const GroupedOptions& options = {});

/// Moves existing u8 scales [M, C] into the grouped layout.
Value preprocess_grouped_scales(const Value& scales, const Value& offsets,
                                const std::optional<Value>& output_offsets = {});

/// x [..., K] times the transpose of weight [N, K]. The result has x's dtype by default.
Value matmul(const Value& x, const Quantized& weight, std::optional<DType> dtype = {});

}  // namespace qfuse
