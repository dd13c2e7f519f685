// The linear layers of sentence-transformers/all-MiniLM-L6-v2, which scripts/test downloads.
#include "builtins/builtins.hpp"
#include "io/safetensors_file.hpp"
#include "support/checks.hpp"

TEST_SUITE_BEGIN("model");

namespace qfuse::test {
namespace {

constexpr const char* kModel = QFUSE_SOURCE_DIR "/.deps/all-MiniLM-L6-v2.safetensors";

double check_linear(Format format, DType dtype, std::int64_t m, const HostTensor& weight,
                    const HostTensor& bias) {
  const Fusion quantizer = builtins::quantize(format, {dtype, shape_of(weight)}, {});
  const HostTensors stored{{"input", floats(dtype, weight.shape(), weight.to_floats())}};
  const HostTensors parts = run_guarded(compile(quantizer), stored);
  CHECK_SAME(parts, evaluate(quantizer, stored));

  const HostTensors inputs{{"x", random_tensor(dtype, {m, weight.shape()[1]}, m)},
                           {"bias", bias},
                           {"weight.packed", parts.at("packed")},
                           {"weight.scales", parts.at("scales")}};
  const Fusion linear = builtins::matmul(format, {{dtype, shape_of(inputs.at("x"))},
                                                  shape_of(weight),
                                                  {},
                                                  {{bias.dtype(), shape_of(bias)}},
                                                  {}});
  const HostTensor y = run_guarded(compile(linear), inputs).at("y");
  const HostTensor expected = evaluate(linear, inputs).at("y");
  check_close(y, expected);
  return relative_rms_error(y, expected);
}

// Takes the weight's rows as the tokens of eight experts.
void check_grouped(const HostTensor& weight) {
  const HostTensors inputs{{"input", weight},
                           {"input_offsets", ints(random_offsets(weight.shape()[0], 8, 1))}};
  const Fusion fusion = builtins::grouped_quantize(
      nvfp4(), {{weight.dtype(), shape_of(weight)}, {DType::I32, {8}}, {}, {}});
  CHECK_SAME(run_guarded(compile(fusion), inputs, {}, 0), evaluate(fusion, inputs));
}

TEST_CASE("real weights, quantized and multiplied, agree with the reference") {
  if (!std::filesystem::exists(kModel)) {
    skip(fmt::format("{} is missing", kModel));
    return;
  }
  const io::SafetensorsReader file(kModel);
  const std::string prefix = is_emulated() ? "encoder.layer.0.attention.self.query" : "";
  int layers = 0;
  double worst_bf16 = 0;
  double worst_f16 = 0;
  for (const auto& item : file.tensors()) {
    const std::string& name = item.first;
    if (!name.starts_with(prefix) || item.second.type.shape.size() != 2 ||
        name.starts_with("embeddings."))
      continue;
    INFO(name);
    const HostTensor weight = file.load(name);
    const HostTensor bias = file.load(name.substr(0, name.rfind('.')) + ".bias");
    worst_bf16 = std::max(worst_bf16, check_linear(nf4(), DType::BF16, 16, weight, bias));
    worst_f16 = std::max(worst_f16, check_linear(fp4(), DType::F16, 3, weight, bias));
    check_grouped(weight);
    ++layers;
  }
  CHECK_EQ(layers, is_emulated() ? 1 : 37);
  fmt::print("{} layers; worst relative RMS error {:.5f} in bf16, {:.5f} in f16\n", layers,
             worst_bf16, worst_f16);
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
