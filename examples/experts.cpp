// SwiGLU and a grouped NVFP4 quantize in one kernel, on memory that the caller owns.
#include <array>
#include <iostream>
#include <qfuse/qfuse.hpp>

#include "random.hpp"

using namespace qfuse;

int main() try {
  Fusion f;
  const Value gate = f.input("gate", DType::BF16, {"m", 768});
  const Value up = f.input("up", DType::BF16, {"m", 768});
  const Value offsets = f.input("offsets", DType::I32, {4});
  f.output("a", grouped_block_quantize(silu(gate) * up, nvfp4(), offsets,
                                       {.global_scale = f.constant(128)}));

  const Sizes sizes{{"m", 200}};
  const Program program = compile(f, {.arch = gpu_available() ? "" : "sm_103a"});
  std::cout << program.plan(sizes);
  if (!gpu_available()) {
    std::cout << "No GPU: compiled " << program.cubin(sizes).size()
              << " bytes for sm_103a, not run.\n";
    return 0;
  }

  // Any device pointer will do: a Tensor is {name, pointer, dtype, shape}.
  const DeviceTensor gates(random_bf16(200, 768, 1));
  const DeviceTensor ups(random_bf16(200, 768, 1));
  const DeviceTensor first_rows(HostTensor::from_ints(std::array{0, 30, 30, 170}));
  const std::vector<TensorSpec> specs = program.outputs(sizes);
  const DeviceTensor packed(specs[0].dtype, specs[0].shape);
  const DeviceTensor scales(specs[1].dtype, specs[1].shape);

  program.prepare(sizes);  // from here on a run only launches, so it can be captured in a graph
  program.run({gates.named("gate"), ups.named("up"), first_rows.named("offsets")},
              {packed.named("a.packed"), scales.named("a.scales")}, /*stream=*/nullptr);

  const HostTensor result = scales.to_host();
  program.check();  // would throw if the offsets had been bad
  std::cout << "First scale byte: " << std::to_integer<int>(result.bytes()[0]) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
