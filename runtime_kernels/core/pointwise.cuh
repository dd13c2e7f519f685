// The math of each pointwise op, under the op's name in the IR.
#pragma once

#include "ptx/scalar.cuh"

namespace qfuse::device::op {

QFUSE_DEVICE float add(float a, float b) { return add_rn(a, b); }
QFUSE_DEVICE float sub(float a, float b) { return add_rn(a, -b); }
QFUSE_DEVICE float mul(float a, float b) { return mul_rn(a, b); }
QFUSE_DEVICE float div(float a, float b) { return div_rn(a, b); }
QFUSE_DEVICE float maximum(float a, float b) { return max_nan(a, b); }
QFUSE_DEVICE float minimum(float a, float b) { return -max_nan(-a, -b); }

QFUSE_DEVICE float cast(float x) { return x; }
QFUSE_DEVICE float neg(float x) { return -x; }
QFUSE_DEVICE float abs(float x) { return fabsf(x); }
QFUSE_DEVICE float relu(float x) { return max_nan(x, 0.0F); }
QFUSE_DEVICE float exp(float x) { return expf(x); }
QFUSE_DEVICE float tanh(float x) { return tanhf(x); }
QFUSE_DEVICE float sqrt(float x) { return sqrt_rn(x); }
QFUSE_DEVICE float rsqrt(float x) { return rcp_rn(sqrt_rn(x)); }
QFUSE_DEVICE float sigmoid(float x) { return rcp_approx_ftz(add_rn(1.0F, expf(-x))); }
QFUSE_DEVICE float silu(float x) { return mul_rn(x, sigmoid(x)); }

QFUSE_DEVICE float gelu(float x) {
  constexpr float kSqrtHalf = 0.70710678F;
  return mul_rn(mul_rn(0.5F, x), add_rn(1.0F, erff(mul_rn(x, kSqrtHalf))));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel for negative u.
QFUSE_DEVICE float gelu_tanh(float x) {
  constexpr float kLinear = 2 * 0.79788456F;
  constexpr float kCubic = kLinear * 0.044715F;
  return mul_rn(x, sigmoid(mul_rn(x, fma_rn(mul_rn(x, x), kCubic, kLinear))));
}

}  // namespace qfuse::device::op
