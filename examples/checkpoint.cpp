// Quantizes a model folder, and multiplies by its first weight.
//   checkpoint MODEL OUTPUT
#include <iostream>
#include <qfuse/qfuse.hpp>

#include "random.hpp"

int main(int argc, char** argv) try {
  using namespace qfuse;
  if (argc != 3) throw Error("usage: checkpoint MODEL OUTPUT");
  quantize_checkpoint(argv[1], argv[2], nf4());

  const Checkpoint checkpoint(argv[2]);  // or one from GPTQ, AWQ and the others
  const std::string name = checkpoint.weights().begin()->first;
  const Weight weight = checkpoint.weight(name);
  const std::int64_t k = weight.type.shape.back();

  Fusion f;
  const Value x = f.input("x", DType::BF16, {"m", k});
  f.output("y", matmul(x, weight_input(f, "w", weight.type)));
  f.output("exact", matmul(x, f.input("floats", weight.type.dtype, {weight.type.shape[0], k})));

  HostTensors inputs = weight.named("w");
  inputs["x"] = random_bf16(4, k, 1);
  inputs["floats"] = Checkpoint(argv[1]).tensor(name);
  const HostTensors outputs =
      gpu_available() ? compile(f).run_from_host(inputs) : evaluate(f, inputs);
  const double error = relative_rms_error(outputs.at("y"), outputs.at("exact"));
  std::cout << name << ": quantizing changes the product by " << 100 * error << "%\n";
  return error < 0.2 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
