#pragma once

#include <array>
#include <string_view>

// X(enumerator, name): the name is also that of the function in runtime_kernels/core/pointwise.cuh.
// clang-format off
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
#define QFUSE_ENUMERATOR(op, name) op,
  QFUSE_UNARY_OPS(QFUSE_ENUMERATOR) QFUSE_BINARY_OPS(QFUSE_ENUMERATOR)
#undef QFUSE_ENUMERATOR
};

struct OpInfo {
  Op op;
  std::string_view name;
  std::size_t arity;
};

inline constexpr std::array kOps{OpInfo{Op::Input, "input", 0},
                                 OpInfo{Op::Constant, "constant", 0},
                                 OpInfo{Op::GlobalScale, "nvfp4_global_scale", 1},
                                 OpInfo{Op::Quantize, "quantize", 1},
                                 OpInfo{Op::GroupedQuantize, "grouped_block_quantize", 1},
                                 OpInfo{Op::Dequantize, "dequantize", 1},
                                 OpInfo{Op::GroupScales, "preprocess_grouped_scales", 1},
                                 OpInfo{Op::Matmul, "matmul", 2},
#define QFUSE_UNARY_ROW(op, name) OpInfo{Op::op, #name, 1},
#define QFUSE_BINARY_ROW(op, name) OpInfo{Op::op, #name, 2},
                                 QFUSE_UNARY_OPS(QFUSE_UNARY_ROW) QFUSE_BINARY_OPS(QFUSE_BINARY_ROW)
#undef QFUSE_UNARY_ROW
#undef QFUSE_BINARY_ROW
};

inline const OpInfo& info(Op op) { return kOps.at(static_cast<std::size_t>(op)); }
inline bool is_pointwise(Op op) { return op >= Op::Cast; }
inline bool is_quantize(Op op) { return op == Op::Quantize || op == Op::GroupedQuantize; }

// Whether the user names the result's dtype, where for other ops it follows from the operands.
inline bool takes_dtype(Op op) {
  return op == Op::Input || op == Op::Cast || op == Op::Dequantize || op == Op::Matmul;
}

}  // namespace qfuse::ir
