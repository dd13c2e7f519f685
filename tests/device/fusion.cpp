// Fusing does not change the answer.
#include "support/checks.hpp"

TEST_SUITE_BEGIN("fusion");

namespace qfuse::test {
namespace {

// Gives the fused outputs, having checked that a kernel for each op gives the same bits.
HostTensors run_fused(const Fusion& f, const HostTensors& inputs, const Sizes& sizes = {}) {
  HostTensors outputs = run_guarded(compile(f), inputs, sizes);
  CHECK_SAME(run_guarded(compile(f, {.fuse = false}), inputs, sizes), outputs);
  return outputs;
}

TEST_CASE("pointwise ops before a quantize are in its kernel") {
  Fusion f;
  const Value gated =
      silu(f.input("gate", DType::BF16, {"m", 96})) * f.input("up", DType::BF16, {"m", 96});
  f.output("gated", gated);
  f.output("q", quantize(gated, nvfp4(), {f.constant(64)}));
  const Sizes sizes{{"m", 50}};
  CHECK_EQ(kernel_count(compile(f), sizes), 1);
  const HostTensors inputs = random_inputs(f, sizes);
  check_close(run_fused(f, inputs, sizes).at("gated"), evaluate(f, inputs).at("gated"));
}

TEST_CASE("bias, activation and residual after a matmul are in its kernel") {
  Fusion f;
  const Value x = f.input("x", DType::F16, {"batch", "time", 256});
  const Quantized w = quantize(f.input("w", DType::F16, {24, 256}) * 0.05, nf4());
  const Value biased = matmul(x, w) + f.input("bias", DType::F16, {24});
  f.output("y", relu(biased) * f.input("mask", DType::F32, {"batch", 1, 1}) +
                    f.input("residual", DType::F32, {"batch", "time", 24}));
  f.output("biased", biased);
  const Sizes sizes{{"batch", 2}, {"time", 3}};
  CHECK_EQ(kernel_count(compile(f), sizes), 2);
  const HostTensors inputs = random_inputs(f, sizes);
  const HostTensors outputs = run_fused(f, inputs, sizes);
  for (const auto& [name, expected] : evaluate(f, inputs)) {
    CHECK_LE(relative_rms_error(outputs.at(name), expected), allowed_error(DType::F16));
  }
}

TEST_CASE("a gated two-layer block runs as several kernels") {
  Fusion f;
  const auto weight = [&](const char* name, int n, int k) {
    return quantize(f.input(name, DType::BF16, {n, k}) * 0.1, fp4());
  };
  const Value x = f.input("x", DType::BF16, {4, 64});
  const Value gate = matmul(x, weight("gate", 32, 64));
  const Value hidden = silu(gate) * matmul(x, weight("up", 32, 64));
  f.output("y", matmul(hidden, weight("down", 64, 32)) +
                    dequantize(quantize(f.input("bias", DType::BF16, {64}), nf4()), DType::BF16));
  const HostTensors inputs = random_inputs(f);
  CHECK_EQ(kernel_count(compile(f)), 7);
  CHECK_LE(relative_rms_error(run_fused(f, inputs).at("y"), evaluate(f, inputs).at("y")), 0.01);
}

TEST_CASE("every pointwise op agrees with the CPU") {
  Fusion f;
  const Value a = f.input("a", DType::F32, {200});
  const Value b = f.input("b", DType::F32, {200});
  int count = 0;
  for (const Value& value : {a + b, a - b, a * b, a / b, maximum(a, b), minimum(a, b), -a, abs(a),
                             relu(a), exp(a), tanh(a), sqrt(abs(a)), rsqrt(abs(a)), sigmoid(a),
                             silu(a), gelu(a), gelu_tanh(a), cast(a, DType::F16), a}) {
    f.output(fmt::to_string(count++), value);
  }
  const HostTensors inputs = random_inputs(f);
  const HostTensors outputs = run_guarded(compile(f), inputs);
  for (const auto& [name, expected] : evaluate(f, inputs))
    CHECK_LE(relative_rms_error(outputs.at(name), expected), 3e-7);
}

TEST_CASE("a chain too long for one kernel gives the CPU's bits") {
  Fusion f;
  const Value x = f.input("x", DType::BF16, {3, 40});
  Value value = x;
  for (int i = 0; i < 40; ++i) value = maximum(value * 0.5, -value) + x;
  f.output("q", quantize(value, nf4()));
  CHECK_GT(kernel_count(compile(f)), 1);
  const HostTensors inputs = random_inputs(f);
  CHECK_SAME(run_guarded(compile(f), inputs), evaluate(f, inputs));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
