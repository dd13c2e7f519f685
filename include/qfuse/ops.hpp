// Math is fp32, and every value is rounded to its own dtype, whether or not it reaches memory.
#pragma once

#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "qfuse/fusion.hpp"
#include "qfuse/offsets.hpp"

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

/// Each reduces x [..., K] to [..., 1]. A sum has the same bits for every plan, and on the CPU.
Value row_sum(const Value& x);
Value row_mean(const Value& x);
Value row_max(const Value& x);
Value row_min(const Value& x);

/// Shorthand for cast(y * rsqrt(row_mean(y * y) + epsilon), x.dtype()) * weight, with y = x in f32.
Value rms_norm(const Value& x, const Value& weight, double epsilon = 1e-6);

/// The columns from `begin` up to `end` of x [..., K].
Value slice(const Value& x, std::int64_t begin, std::int64_t end);

/// Cuts the columns of x [..., K] into equal slices.
std::vector<Value> split(const Value& x, int parts);

/// The rows of x [T, K] that i32 `indices` [M] name, as [M, K].
Value gather(const Value& x, const Value& indices);

/// The columns of x [..., K] that i32 `indices` [C] name, as [..., C].
Value gather_columns(const Value& x, const Value& indices);

struct QuantizeOptions {
  /// NVFP4's multiplier, 2688 / amax, as one f32, or as f32 [E] for x [E, N, K]. By default one is
  /// computed from the input.
  std::optional<Value> global_scale{};
  /// What nested statistics take off each scale, as one f32. By default it is their mean.
  std::optional<Value> nested_offset{};
};

Quantized quantize(const Value& x, Format format, const QuantizeOptions& options = {});
Value dequantize(const Quantized& x, DType dtype);

struct GroupedOptions {
  /// As for quantize, or f32 [E] with one for each group.
  std::optional<Value> global_scale{};
  /// Like the offsets, for the rows of the padded scales. By default groups follow one another.
  std::optional<Value> output_offsets{};
  OffsetConvention convention = OffsetConvention::Starts;
};

/// Quantizes x [M, K], whose rows are sorted by group, and gives its scales the grouped layout.
/// By default `offsets` is i32 [E]: the first row of each group.
Quantized grouped_block_quantize(const Value& x, Format format, const Value& offsets,
                                 const GroupedOptions& options = {});

/// An input of the fusion that `offsets` belongs to, with the tensors that the op above gives.
Quantized grouped_input(std::string name, Format format, Shape shape, const Value& offsets,
                        const GroupedOptions& options = {});

/// Moves existing u8 scales [M, C] into the grouped layout.
Value preprocess_grouped_scales(const Value& scales, const Value& offsets,
                                const std::optional<Value>& output_offsets = {},
                                OffsetConvention convention = OffsetConvention::Starts);

/// Floats, or a quantized tensor.
struct Factor {
  Factor(const Value& value) : node(value.node) {}
  Factor(const Quantized& quantized) : node(quantized.node), reordering(quantized.reordering) {}

  ir::NodeHandle node;
  std::optional<Reordering> reordering;
};

/// x [..., K] times the transpose of weight [N, K]. x may be NVFP4, MXFP4 or MXFP8. By default the
/// result has x's dtype, or bf16 if x is quantized.
Value matmul(const Factor& x, const Factor& weight, std::optional<DType> dtype = {});

struct GroupedMatmulOptions {
  /// Floats [E, N], added before the result is rounded.
  std::optional<Value> bias{};
  std::optional<DType> dtype{};
  /// By default that of x if it is grouped by the same offsets, and else the first rows.
  std::optional<OffsetConvention> convention{};
};

/// Each group of the rows of x [M, K] times the transpose of its own matrix in weight [E, N, K].
/// Rows that are in no group give zeros.
Value grouped_matmul(const Factor& x, const Factor& weight, const Value& offsets,
                     const GroupedMatmulOptions& options = {});

}  // namespace qfuse
