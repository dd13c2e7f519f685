#pragma once

#include <array>
#include <string_view>

// X(enumerator, name). A pointwise op has a function of its name in
// runtime_kernels/core/pointwise.cuh, and a reduction a struct like its enumerator in
// reduction.cuh.
// clang-format off
#define QFUSE_REDUCTION_OPS(X) \
  X(RowSum, row_sum) X(RowMean, row_mean) X(RowMax, row_max) X(RowMin, row_min)
#define QFUSE_UNARY_OPS(X) \
  X(Cast, cast) X(Neg, neg) X(Abs, abs) X(Relu, relu) X(Exp, exp) X(Tanh, tanh) X(Sqrt, sqrt) \
  X(Rsqrt, rsqrt) X(Sigmoid, sigmoid) X(Silu, silu) X(Gelu, gelu) X(GeluTanh, gelu_tanh)
#define QFUSE_BINARY_OPS(X) \
  X(Add, add) X(Sub, sub) X(Mul, mul) X(Div, div) X(Maximum, maximum) X(Minimum, minimum)
// clang-format on

namespace qfuse::ir {

enum class Op {
  Input,
  Constant,
  GlobalScale,
  Quantize,
  GroupedQuantize,
  Dequantize,
  GroupScales,
  Matmul,
  GroupedMatmul,
  Slice,
  Gather,
  GatherColumns,
#define QFUSE_ENUMERATOR(op, name) op,
  QFUSE_REDUCTION_OPS(QFUSE_ENUMERATOR) QFUSE_UNARY_OPS(QFUSE_ENUMERATOR)
      QFUSE_BINARY_OPS(QFUSE_ENUMERATOR)
#undef QFUSE_ENUMERATOR
};

struct OpInfo {
  Op op;
  std::string_view name;
  std::size_t arity;
  std::string_view enumerator{};
};

// clang-format off
#define QFUSE_UNARY_ROW(op, name) OpInfo{Op::op, #name, 1, #op},
#define QFUSE_BINARY_ROW(op, name) OpInfo{Op::op, #name, 2, #op},
inline constexpr std::array kOps{
    OpInfo{Op::Input, "input", 0},
    OpInfo{Op::Constant, "constant", 0},
    OpInfo{Op::GlobalScale, "nvfp4_global_scale", 1},
    OpInfo{Op::Quantize, "quantize", 1},
    OpInfo{Op::GroupedQuantize, "grouped_block_quantize", 1},
    OpInfo{Op::Dequantize, "dequantize", 1},
    OpInfo{Op::GroupScales, "preprocess_grouped_scales", 1},
    OpInfo{Op::Matmul, "matmul", 2},
    OpInfo{Op::GroupedMatmul, "grouped_matmul", 2},
    OpInfo{Op::Slice, "slice", 1},
    OpInfo{Op::Gather, "gather", 2},
    OpInfo{Op::GatherColumns, "gather_columns", 2},
    QFUSE_REDUCTION_OPS(QFUSE_UNARY_ROW)
    QFUSE_UNARY_OPS(QFUSE_UNARY_ROW)
    QFUSE_BINARY_OPS(QFUSE_BINARY_ROW)};
#undef QFUSE_UNARY_ROW
#undef QFUSE_BINARY_ROW
// clang-format on

inline const OpInfo& info(Op op) { return kOps.at(static_cast<std::size_t>(op)); }
inline bool is_pointwise(Op op) { return op >= Op::Cast; }
inline bool is_reduction(Op op) { return op >= Op::RowSum && op < Op::Cast; }
inline bool is_quantize(Op op) { return op == Op::Quantize || op == Op::GroupedQuantize; }
inline bool is_matmul(Op op) { return op == Op::Matmul || op == Op::GroupedMatmul; }

// A view only picks elements of its first operand.
inline bool is_view(Op op) {
  return op == Op::Slice || op == Op::Gather || op == Op::GatherColumns;
}

// Whether the user names the result's dtype, where for other ops it follows from the operands.
inline bool takes_dtype(Op op) {
  return op == Op::Input || op == Op::Cast || op == Op::Dequantize || is_matmul(op);
}

}  // namespace qfuse::ir
