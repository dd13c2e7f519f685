// The `qfuse` program, run as a user runs it.
#include <cmath>

#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/json.hpp"
#include "testing/process.hpp"

TEST_SUITE_BEGIN("cli");

namespace qfuse::test {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

bool has(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

struct Shell {
  int run(Words words) {
    words.insert(words.begin(), fs::read_symlink("/proc/self/exe").parent_path() / "qfuse");
    const int status = run_process(words, folder.path() / "stdout", folder.path() / "stderr");
    printed = read_file(folder.path() / "stdout");
    errors = read_file(folder.path() / "stderr");
    return status;
  }

  const std::string& succeed(const Words& words) {
    const int status = run(words);
    INFO(errors);
    REQUIRE_EQ(status, 0);
    return printed;
  }

  // Adds the input and output files to a command.
  HostTensors convert(Words words, const HostTensors& tensors) {
    save_safetensors(in, tensors);
    if (words[0] == "run") words.emplace_back("--inputs");
    words.insert(words.end(), {in, "-o", out});
    CHECK(succeed(words).starts_with("device: "));
    return load_safetensors(out);
  }

  void check_refusal(Words words, int status, std::string_view cause) {
    words.insert(words.end(), {"-o", out});
    CHECK_EQ(run(words), status);
    INFO(errors);
    CHECK(has(errors, cause));
    CHECK_EQ(errors.find('\n'), errors.size() - 1);
    CHECK_FALSE(fs::exists(out));
  }

  TemporaryFolder folder;
  std::string in = folder.path() / "in $(x).safetensors";
  std::string out = folder.path() / "out.safetensors";
  std::string printed;
  std::string errors;
};

TEST_CASE_FIXTURE(Shell, "run gives the golden bytes") {
  const HostTensors& absmax = golden("blockwise");
  CHECK_SAME(convert({"run", "quantize", "--format", "fp4", "--block", "32", "--device", "cpu"},
                     {{"input", absmax.at("f16.1025.input")}}),
             (HostTensors{{"packed", absmax.at("f16.1025.fp4.32.packed")},
                          {"scales", absmax.at("f16.1025.fp4.32.absmax")}}));
  CHECK(printed.starts_with("device: cpu\n"));

  const auto ragged = [](const std::string& name) {
    return golden("block_scaled").at("bf16.ragged." + name);
  };
  HostTensors inputs{{"input", ragged("input")}};
  CHECK_SAME(
      convert({"run", "quantize", "--format", "nvfp4", "--scale-layout", "swizzled"}, inputs),
      (HostTensors{{"packed", ragged("nvfp4_global.packed")},
                   {"scales", ragged("nvfp4_global.scales_swizzled")},
                   {"global_scale", ragged("global_scale")}}));
  inputs["input_offsets"] = ragged("input_offsets");
  inputs["global_scale"] = filled(DType::F32, {}, 1);
  CHECK_SAME(convert({"run", "grouped-quantize"}, inputs),
             (HostTensors{{"packed", ragged("nvfp4.packed")},
                          {"scales", ragged("nvfp4.scales_grouped")}}));
}

TEST_CASE_FIXTURE(Shell, "run takes a fusion file or the built-in matmul") {
  const std::string example = QFUSE_SOURCE_DIR "/examples/linear.json";
  const Fusion fusion = Fusion::from_json(read_file(example));
  const HostTensors inputs = random_inputs(fusion, {{"m", 3}});
  CHECK_LE(relative_rms_error(convert({"run", example}, inputs).at("y"),
                              evaluate(fusion, inputs).at("y")),
           0.006);

  const HostTensors ones{{"x", filled(DType::F16, {2, 64}, 1)},
                         {"weight", filled(DType::F32, {3, 64}, 2)},
                         {"bias", floats(DType::F16, {3}, {0, 1, 2})}};
  CHECK_SAME(convert({"run", "matmul"}, ones).at("y"),
             floats(DType::F16, {2, 3}, {128, 129, 130, 128, 129, 130}));
}

TEST_CASE_FIXTURE(Shell, "dump emits each stage") {
  const auto dump = [&](const char* emit) {
    return succeed({"dump", "grouped-quantize", "--arch", "sm_103a", "-k", "512", "--groups", "5",
                    "--emit", emit});
  };
  CHECK(has(dump("ir"), "nvfp4<16, grouped>[m, 512]"));
  CHECK_EQ(Fusion::from_json(dump("json")).to_string(), dump("ir"));
  const Json plan = parse_json(dump("plan"));
  CHECK_EQ(plan["arch"], "sm_103a");
  CHECK_EQ(plan["kernels"].size(), 1);
  CHECK(has(dump("cuda"), "preprocessGroupedMatmulInputSf"));
  CHECK(has(dump("ptx"), ".target sm_103a"));
  CHECK(dump("cubin").starts_with("\177ELF"));

  const fs::path foreign =
      fs::path(std::getenv("QFUSE_CACHE_DIR")) / "notes.txt";  // NOLINT(concurrency-mt-unsafe)
  write_file(foreign, "mine");
  CHECK_FALSE(has(succeed({"cache", "info"}), " 0 kernels"));
  succeed({"cache", "clear"});
  CHECK(has(succeed({"info"}), " 0 kernels"));
  CHECK(fs::exists(foreign));
}

TEST_CASE_FIXTURE(Shell, "quantize writes bitsandbytes' tensors, and dequantize reads them") {
  const HostTensors& expected = golden("bnb_checkpoint_expected");
  const HostTensors written =
      convert({"quantize", "--format", "nf4"},
              {{"nf4_plain.weight", expected.at("nf4_plain.original")},
               {"nf4_ragged_k.weight", expected.at("nf4_ragged_k.original")}});
  CHECK_EQ(written.size(), 8);
  for (const auto& [name, tensor] : written) CHECK_SAME(tensor, golden("bnb_checkpoint").at(name));
  CHECK(has(succeed({"info", out}),
            "quantized nf4_ragged_k.weight: nf4<64, linear>[37, 75] from bf16"));
  const HostTensors fp4_layer = convert(
      {"quantize", "--format", "fp4"}, {{"fp4_nested.weight", expected.at("fp4_nested.original")}});
  for (const char* const name : {"fp4_nested.weight", "fp4_nested.weight.quant_map"}) {
    CHECK_SAME(fp4_layer.at(name), golden("bnb_checkpoint").at(name));
  }

  const HostTensors restored = convert({"dequantize"}, golden("bnb_checkpoint"));
  CHECK_EQ(restored.size(), 8);
  for (const std::string layer :
       {"nf4_nested", "nf4_plain", "fp4_nested", "nf4_ragged_k", "nf4_bf16_storage"}) {
    CHECK_SAME(restored.at(layer + ".weight"), expected.at(layer + ".dequantized"));
  }
  CHECK_SAME(convert({"quantize", "--format", "fp4"}, golden("bnb_checkpoint")),
             golden("bnb_checkpoint"));
}

TEST_CASE_FIXTURE(Shell, "quantize copies what is not a linear weight, and says so") {
  const HostTensor matrix = random_tensor(DType::F16, {8, 32}, 1);
  HostTensors model{{"norm.weight", filled(DType::F16, {32}, 1)},
                    {"odd.weight", filled(DType::F16, {2, 24}, 1)}};
  for (const char* const name :
       {"model.embed_tokens.weight", "layers.0.mlp.gate.weight", "lm_head.weight", "rotary.cache"})
    model[name] = matrix;
  const HostTensors copied = model;
  model["layers.0.mlp.gate_proj.weight"] = model["attention.output.dense.weight"] = matrix;

  CHECK(convert({"quantize", "--format", "nvfp4"}, model)
            .contains("layers.0.mlp.gate_proj.weight_packed"));
  CHECK(has(printed, "quantized 2 weights"));
  CHECK(has(printed, "skipped, a router: layers.0.mlp.gate.weight"));
  succeed({"dequantize", out, "-o", in});
  const HostTensors restored = load_safetensors(in);
  CHECK_EQ(restored.size(), model.size());
  for (const auto& [name, tensor] : copied) CHECK_SAME(restored.at(name), tensor);
  CHECK(restored.at("attention.output.dense.weight").dtype() == DType::F16);
  CHECK_LT(relative_rms_error(restored.at("attention.output.dense.weight"), matrix), 0.11);
}

TEST_CASE_FIXTURE(Shell, "a refusal is one line that names the cause, and leaves no file") {
  const HostTensors tensors{{"input", filled(DType::F32, {2, 32}, 1)},
                            {"input_offsets", ints({0, 3})},
                            {"a.weight", floats(DType::F32, {2, 32}, {NAN})},
                            {"b.qweight", ints({0})}};
  save_safetensors(in, tensors);
  check_refusal({"run", "grouped-quantize", "--inputs", in}, 1, "bad input offsets");
  check_refusal({"run", "matmul", "--inputs", in}, 1, "no tensor 'weight'");
  check_refusal({"run", "quantize", "--block", "48", "--inputs", in}, 1, "blocks of 48");
  check_refusal({"run", "quantise", "--inputs", in}, 1, "neither a file nor a built-in");
  check_refusal({"run", "quantize", "--device", "tpu", "--inputs", in}, 2, "--device");
  check_refusal({"dump", "matmul", "--arch", "sm_55"}, 1, "sm_55");
  check_refusal({"dump", "matmul", "--matmul-tile", "stages"}, 2, "NAME=NUMBER");
  check_refusal({"dump", in}, 1, "not valid JSON");
  check_refusal({"quantize", in, "--format", "nf4"}, 1, "tensor 'a.weight': it holds NaN or Inf");
  check_refusal({"quantize", in}, 2, "--format is required");
  check_refusal({"quantize", folder.path(), "--format", "nf4"}, 1, "is a folder");
  check_refusal({"dequantize", in}, 1, "b.qweight");
  if (!gpu_available())
    check_refusal({"run", "quantize", "--device", "cuda", "--inputs", in}, 1, "--device cuda");

  CHECK_EQ(run({"run", "quantize", "--inputs", in, "-o", in}), 1);
  CHECK_SAME(load_safetensors(in), tensors);
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
