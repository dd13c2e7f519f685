// Runs a mixture-of-experts layer with NVFP4 weights and activations, and checks it on the CPU.
#include <array>
#include <iostream>

#include "moe_layer.hpp"
#include "random.hpp"

using namespace qfuse;

namespace {

// Random weights [experts, n, k], as the inputs that belong to `name`.
HostTensors random_weights(const std::string& name, std::int64_t experts, std::int64_t n,
                           std::int64_t k) {
  const HostTensor scales =
      HostTensor::from_floats(DType::F32, {experts}, std::vector(experts, 4096.0F));
  const HostTensor floats = HostTensor::from_floats(DType::BF16, {experts, n, k},
                                                    random_bf16(experts * n, k, 0.05F).to_floats());
  Fusion f;
  f.output(name, quantize(f.input("floats", DType::BF16, {experts, n, k}), nvfp4(),
                          {f.input("scales", DType::F32, {experts})}));
  HostTensors tensors = evaluate(f, {{"floats", floats}, {"scales", scales}});
  tensors[name + ".global_scale"] = scales;
  return tensors;
}

}  // namespace

int main() try {
  const MoeLayer layer{.experts = 8, .choices = 2, .width = 512, .expert_width = 256};
  constexpr std::int64_t kTokens = 3;
  HostTensors inputs = layer.routing(std::array{0, 5, 5, 7, 2, 0});
  inputs["shares"] = HostTensor::from_floats(DType::F32, {kTokens, layer.choices},
                                             std::array{0.7F, 0.3F, 0.5F, 0.5F, 0.9F, 0.1F});
  inputs["x"] = random_bf16(kTokens, layer.width, 1);
  inputs["x.global_scale"] = inputs["hidden.global_scale"] =
      HostTensor::from_floats(DType::F32, {1}, std::array{128.0F});
  inputs.merge(random_weights("gate", layer.experts, layer.expert_width, layer.width));
  inputs.merge(random_weights("up", layer.experts, layer.expert_width, layer.width));
  inputs.merge(random_weights("down", layer.experts, layer.width, layer.expert_width));

  const Fusion fusion = layer.fusion();
  const HostTensor expected = evaluate(fusion, inputs).at("y");
  const Sizes sizes{{"tokens", kTokens}, {"rows", kTokens * layer.choices}};
  const Program program = compile(fusion, {.arch = gpu_available() ? "" : "sm_103a"});
  std::cout << program.plan(sizes);
  if (!gpu_available()) {
    std::cout << "No GPU: compiled " << program.cubin(sizes).size()
              << " bytes for sm_103a, not run.\n";
    return 0;
  }
  const double error = relative_rms_error(program.run_from_host(inputs).at("y"), expected);
  std::cout << "Relative error against the CPU: " << error << '\n';
  return error < 0.01 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
