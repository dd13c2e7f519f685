// The `qfuse` program, run as a user runs it.
#include <algorithm>
#include <cmath>

#include "io/safetensors_file.hpp"
#include "support/atomic_files.hpp"
#include "support/json.hpp"
#include "support/shell.hpp"

TEST_SUITE_BEGIN("cli");

namespace qfuse::test {
namespace {

namespace fs = std::filesystem;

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

  const HostTensors experts{{"x", filled(DType::F16, {2, 64}, 1)},
                            {"weight", floats(DType::F32, {3, 1, 64}, std::vector(128, 2.0F))},
                            {"bias", floats(DType::F16, {3, 1}, {5, 6, 7})},
                            {"input_offsets", ints({0, 0, 1})}};
  CHECK_SAME(convert({"run", "grouped-matmul"}, experts).at("y"),
             floats(DType::F16, {2, 1}, {134, 7}));
}

TEST_CASE_FIXTURE(Shell, "run takes the flags of every format, and offsets by their name") {
  const HostTensors& scaled = golden("block_scaled");
  HostTensors inputs{{"input", scaled.at("f32.ragged.input")}};
  CHECK_SAME(convert({"run", "quantize", "--format", "mxfp4", "--scale-rule", "floor"}, inputs)
                 .at("packed"),
             scaled.at("f32.ragged.mxfp4_floor.packed"));
  inputs["input_offsets"] = ints({0, 150});
  const HostTensors expected = convert({"run", "grouped-quantize", "--format", "mxfp8"}, inputs);
  inputs["input_offsets"] = ints({150, 203});
  CHECK_SAME(
      convert({"run", "grouped-quantize", "--format", "mxfp8", "--offsets", "pytorch"}, inputs),
      expected);

  const HostTensors& integers = golden("integers");
  CHECK_SAME(convert({"run", "quantize", "--format", "int2", "--block", "row", "--symmetric"},
                     {{"input", integers.at("f16.input")}})
                 .at("packed"),
             integers.at("f16.int2.row.symmetric.packed"));
  const HostTensors& absmax = golden("blockwise");
  CHECK_SAME(convert({"run", "quantize", "--nested"},
                     {{"input", absmax.at("bf16.16451.input")},
                      {"nested_offset", absmax.at("bf16.16451.nf4.64.nested.offset")}})
                 .at("scales"),
             absmax.at("bf16.16451.nf4.64.nested.codes"));
}

TEST_CASE_FIXTURE(Shell, "the example of a norm is rms_norm, in one kernel") {
  const std::string example = QFUSE_SOURCE_DIR "/examples/norm.json";
  CHECK_EQ(parse_json(succeed({"dump", example, "--emit", "plan"}))["kernels"].size(), 1);
  Fusion f;
  const Value x = f.input("x", DType::BF16, {2, 5120});
  const Value sum = x + f.input("residual", DType::BF16, {2, 5120});
  f.output("new_residual", sum);
  f.output("q", quantize(rms_norm(sum, f.input("weight", DType::BF16, {5120})),
                         mxfp8(ScaleLayout::Swizzled)));
  CHECK_SAME(convert({"run", example}, random_inputs(f)), evaluate(f, random_inputs(f)));
}

TEST_CASE_FIXTURE(Shell, "every format's checkpoint gives back what a fusion would") {
  const HostTensors model{{"a.weight", random_tensor(DType::F16, {37, 256}, 1)}};
  const std::vector<std::pair<Words, Format>> cases{
      {{"fp4", "--nested"}, nested(fp4())},
      {{"mxfp4"}, mxfp4()},
      {{"mxfp8"}, mxfp8()},
      {{"int4"}, qint4()},
      {{"int2", "--block", "32"}, qint2(32)},
      {{"int4", "--block", "-1", "--symmetric"}, symmetric(qint4(kWholeRow))}};
  for (const auto& [flags, format] : cases) {
    Words words{"quantize", in, "-o", out, "--device", "cpu", "--format"};
    words.insert(words.end(), flags.begin(), flags.end());
    save_safetensors(in, model);
    CHECK(has(succeed(words), "quantized 1 weights"));
    succeed({"dequantize", out, "-o", in});
    Fusion f;
    f.output("a.weight",
             dequantize(quantize(input_like(f, model, "a.weight"), format), DType::F16));
    CHECK_SAME(load_safetensors(in), evaluate(f, model));

    save_safetensors(in, {{"a.weight", floats(DType::F16, {1, 256}, {1, INFINITY})}});
    CHECK_EQ(run(words), 1);
    CHECK(has(errors, "NaN or Inf"));
  }
}

TEST_CASE_FIXTURE(Shell, "nested statistics are written under bitsandbytes' keys") {
  const HostTensors written =
      convert({"quantize", "--format", "nf4", "--nested"},
              {{"nf4_nested.weight", golden("bnb_checkpoint_expected").at("nf4_nested.original")}});
  CHECK_EQ(written.size(), 6);
  for (const auto& [name, tensor] : written) {
    const HostTensor& expected = golden("bnb_checkpoint").at(name);
    if (has(name, "quant_state")) {
      Json state = parse_json(as_text(expected.bytes()));
      const Json ours = parse_json(as_text(tensor.bytes()));
      CHECK_EQ(ours["nested_offset"].get<double>(),
               doctest::Approx(state["nested_offset"].get<double>()).epsilon(1e-7));
      state["nested_offset"] = ours["nested_offset"];
      CHECK_EQ(ours, state);
    } else if (has(name, "nested_absmax")) {
      check_close(tensor, expected);
    } else {
      CHECK_SAME(tensor, expected);
    }
  }
}

TEST_CASE_FIXTURE(Shell, "compressed-tensors' own layers are read, and written alike") {
  const std::string layers = QFUSE_SOURCE_DIR "/tests/golden/integer_checkpoint.safetensors";
  succeed({"dequantize", layers, "-o", out});
  const HostTensors restored = load_safetensors(out);
  for (const std::string layer : {"int4", "int2"}) {
    CHECK_SAME(restored.at(layer + ".weight"),
               golden("integers").at(fmt::format("f32.{}.64.zero_point.dequantized", layer)));
    save_safetensors(in, {{layer + ".weight", golden("integers").at("f32.input")}});
    succeed({"quantize", in, "-o", out, "--format", layer, "--block", "64"});
    const io::SafetensorsReader ours(out);
    const io::SafetensorsReader theirs(layers);
    CHECK_EQ(ours.tensors().size(), 4);
    for (const auto& [name, tensor] : ours.tensors()) {
      CHECK_EQ(tensor.type.dtype, theirs.at(name).type.dtype);
      CHECK_EQ(tensor.type.shape, theirs.at(name).type.shape);
      CHECK(std::ranges::equal(tensor.bytes, theirs.at(name).bytes));
    }
  }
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
  check_refusal({"quantize", in, "--format", "int4", "--nested"}, 1,
                "int4 cannot have nested statistics");
  check_refusal({"quantize", in, "--format", "int4", "--block", "rows"}, 2, "--block");
  check_refusal({"run", "grouped-quantize", "--offsets", "ends", "--inputs", in}, 1,
                "starts, vllm, pytorch");
  check_refusal({"quantize", in}, 2, "--format is required");
  check_refusal({"dequantize", in}, 1, "b.qweight");
  if (!gpu_available())
    check_refusal({"run", "quantize", "--device", "cuda", "--inputs", in}, 1, "--device cuda");

  CHECK_EQ(run({"run", "quantize", "--inputs", in, "-o", in}), 1);
  CHECK_SAME(load_safetensors(in), tensors);
}

TEST_CASE_FIXTURE(Shell, "without a driver or a GPU, the refusal says what to do") {
  save_safetensors(in, {{"input", filled(DType::F32, {1, 64}, 1)}});
  environment = {"CUDA_VISIBLE_DEVICES="};
  check_refusal({"run", "quantize", "--inputs", in, "--device", "cuda"}, 1, "--device cuda");
  CHECK((has(errors, "install one") || has(errors, "check nvidia-smi") ||
         has(errors, "take its folder off")));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
