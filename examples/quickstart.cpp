// A linear layer with NF4 weights, bias and SiLU in one kernel: its plan, its source, its error.
#include <iostream>
#include <qfuse/qfuse.hpp>

#include "random.hpp"

using namespace qfuse;

namespace {

constexpr int kTokens = 8;
constexpr int kN = 1024;
constexpr int kK = 2048;

bool show_layer() {
  const bool gpu = gpu_available();
  const CompileOptions options{.arch = gpu ? "" : "sm_103a"};
  const auto run = [&](const Fusion& fusion, const HostTensors& inputs) {
    return gpu ? compile(fusion).run_from_host(inputs) : evaluate(fusion, inputs);
  };

  Fusion packer;
  const Quantized packed = quantize(packer.input("weight", DType::BF16, {kN, kK}), nf4());
  packer.output("w", packed);
  packer.output("restored", dequantize(packed, DType::F32));
  const HostTensor weight = random_bf16(kN, kK, 0.02F);
  HostTensors inputs = run(packer, {{"weight", weight}});
  const double quantization_error = relative_rms_error(inputs.extract("restored").mapped(), weight);

  Fusion layer;
  const Value x = layer.input("x", DType::BF16, {"m", kK});
  const Quantized w = layer.input("w", nf4(), {kN, kK});
  const Value bias = layer.input("bias", DType::BF16, {1, kN});
  layer.output("y", cast(silu(matmul(x, w, DType::F32) + bias), DType::BF16));

  const Program program = compile(layer, options);
  const Sizes sizes{{"m", kTokens}};
  std::cout << "== Fusion\n"
            << layer << "\n== Plan\n"
            << program.plan(sizes) << "\n== Kernel\n"
            << program.generated_source(sizes) << "\n== Result\n";

  inputs["x"] = random_bf16(kTokens, kK, 1);
  inputs["bias"] = random_bf16(1, kN, 1);
  const HostTensor y = run(layer, inputs).at("y");
  std::cout << "y[0, 0] = " << y.to_floats()[0] << '\n'
            << "Relative RMS error of the NF4 weights: " << quantization_error << '\n';
  if (!gpu) {
    std::cout << "No GPU: " << why_no_gpu().value_or("")
              << ".\nThe kernel was compiled for sm_103a (" << program.cubin(sizes).size()
              << " bytes) but not run; y was evaluated on the CPU.\n";
    return quantization_error < 0.1;
  }
  const double kernel_error = relative_rms_error(y, evaluate(layer, inputs).at("y"));
  std::cout << "Ran on the GPU. Relative RMS error against the CPU reference: " << kernel_error
            << '\n';
  return quantization_error < 0.1 && kernel_error <= 0.004;
}

}  // namespace

int main() try { return show_layer() ? 0 : 1; } catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
