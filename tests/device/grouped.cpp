// The grouped scale layout, from the fused op and from the stand-alone one.
#include <algorithm>
#include <limits>

#include "support/checks.hpp"

TEST_SUITE_BEGIN("grouped");

namespace qfuse::test {
namespace {

std::optional<Value> optional_input(Fusion& f, const HostTensors& inputs, const std::string& name) {
  return inputs.contains(name) ? std::optional(input_like(f, inputs, name)) : std::nullopt;
}

// Re-lays out "input" if it holds bytes, and else quantizes it.
Fusion grouped_fusion(const HostTensors& inputs, OffsetConvention convention = {},
                      Format format = nvfp4()) {
  Fusion f;
  const Value x = input_like(f, inputs, "input");
  const Value offsets = input_like(f, inputs, "input_offsets");
  const GroupedOptions options{optional_input(f, inputs, "global_scale"),
                               optional_input(f, inputs, "output_offsets"), convention};
  if (x.dtype() == DType::U8) {
    f.output("scales", preprocess_grouped_scales(x, offsets, options.output_offsets, convention));
  } else {
    f.output("", grouped_block_quantize(x, format, offsets, options));
  }
  return f;
}

HostTensors on_both(const HostTensors& inputs, const CompileOptions& options = {}) {
  return run_like_cpu(grouped_fusion(inputs), inputs, options, {}, 0);
}

HostTensors inputs_for(std::int64_t rows, std::int64_t k,
                       const std::vector<std::int32_t>& offsets) {
  return {{"input", random_tensor(DType::BF16, {rows, k}, 1)},
          {"input_offsets", ints(offsets)},
          {"global_scale", filled(DType::F32, {1}, 100)}};
}

void check_golden(const std::string& prefix) {
  INFO(prefix);
  const HostTensors& file = golden("block_scaled");
  HostTensors inputs;
  for (const char* const name : {"input", "input_offsets", "output_offsets", "global_scale"}) {
    inputs[name] = file.at(prefix + name);
  }
  const HostTensor& expected = file.at(prefix + "nvfp4_global.scales_grouped");
  CHECK_EQ(kernel_count(compile(grouped_fusion(inputs))), 1);
  CHECK_SAME(on_both(inputs), (HostTensors{{"packed", file.at(prefix + "nvfp4_global.packed")},
                                           {"scales", expected}}));

  inputs.erase("output_offsets");
  inputs["global_scale"] = filled(DType::F32, {1}, 1);
  CHECK_SAME(on_both(inputs), (HostTensors{{"packed", file.at(prefix + "nvfp4.packed")},
                                           {"scales", file.at(prefix + "nvfp4.scales_grouped")}}));

  inputs.erase("global_scale");
  inputs["input"] = file.at(prefix + "nvfp4_global.scales");
  CHECK_SAME(on_both(inputs).at("scales"), expected);
}

TEST_CASE("bytes equal nvFuser's, with given and with derived output offsets") {
  for (const DType dtype : kFloatTypes) {
    for (const char* const name : {"one_row", "ragged", "many"}) {
      check_golden(fmt::format("{}.{}.", name_of(dtype), name));
    }
  }
}

TEST_CASE("the rows that a GEMM reads are all written, and no others") {
  HostTensors inputs = inputs_for(512, 144, {0, 100, 100, 250});
  Format format = nvfp4();
  SUBCASE("NVFP4") {}
  SUBCASE("MXFP8") {
    format = mxfp8();
    inputs["input"] = random_tensor(DType::BF16, {512, 288}, 1);
    inputs.erase("global_scale");
  }
  const Fusion fusion = grouped_fusion(inputs, {}, format);
  HostTensor expected = evaluate(fusion, inputs).at("scales");
  REQUIRE_EQ(expected.shape(), Extents{1020, 12});
  std::ranges::fill(expected.bytes().subspan(std::size_t{768} * 12), std::byte{0xFF});
  for (const char* const arch : {"sm_90a", "sm_103a"}) {
    CHECK_SAME(run_guarded(compile(fusion, {.arch = arch}), inputs).at("scales"), expected);
  }
}

TEST_CASE("any number of experts, with empty ones anywhere") {
  for (const int groups : {1, 3, 36, 60, 257, 1024}) {
    INFO(groups, " groups");
    on_both(inputs_for(300, 64, random_offsets(300, groups, groups)));
  }
  for (const std::vector<std::int32_t>& offsets :
       {std::vector{0, 0, 0}, {0, 300, 300}, {0, 128, 128}, {0, 1, 257}}) {
    on_both(inputs_for(300, 64, offsets));
  }
  on_both(inputs_for(0, 64, {0, 0, 0}));
  on_both(inputs_for(700, 80, random_offsets(700, 70, 1)),
          {.rowwise_tile = {{"m", 4}, {"k", 8}, {"warps", 1}, {"blocks_per_sm", 1}}});
}

TEST_CASE("each expert may have its own global scale, or all share a computed one") {
  HostTensors inputs = inputs_for(3, 64, {0, 1, 1, 2});
  inputs["input"] = filled(DType::BF16, {3, 64}, 1);
  inputs["global_scale"] =
      floats(DType::F32, {4}, {2688, 0, 6, 12});  // the empty expert's is unused
  const HostTensor scales = on_both(inputs).at("scales");
  CHECK_EQ(std::to_integer<int>(scales.bytes()[0]), 0x7E);
  CHECK_EQ(std::to_integer<int>(scales.bytes()[512]), 0x38);
  CHECK_EQ(std::to_integer<int>(scales.bytes()[1024]), 0x40);

  inputs.erase("global_scale");
  CHECK_SAME(on_both(inputs).at("global_scale"), filled(DType::F32, {1}, 2688));
}

TEST_CASE("bad offsets touch nothing outside the buffers, and are an error") {
  constexpr int kLargest = std::numeric_limits<int>::max();
  const auto check_refused = [](const HostTensors& inputs, const char* text) {
    const Fusion fusion = grouped_fusion(inputs);
    const Program program = compile(fusion);
    CHECK_REFUSED(run_guarded(program, inputs), text);
    CHECK_NOTHROW(program.check());
    CHECK_REFUSED(evaluate(fusion, inputs), text);
  };
  for (const std::vector<std::int32_t>& offsets :
       {std::vector{1, 2, 3}, {0, 200, 100}, {0, 5, 301}, {0, -1, 4}, {0, kLargest, -kLargest}}) {
    check_refused(inputs_for(300, 64, offsets), "bad input offsets");
  }
  HostTensors inputs = inputs_for(300, 64, {0, 10, 200});
  for (const std::vector<std::int32_t>& offsets : {std::vector{0, 100, 384},
                                                   {0, 128, 256},
                                                   {-128, 128, 384},
                                                   {0, 128, 640},
                                                   {0, 128, kLargest - 127}}) {
    inputs["output_offsets"] = ints(offsets);
    check_refused(inputs, "bad output offsets");
  }
  inputs["output_offsets"] = ints({0, 256, 512});  // a gap is allowed
  on_both(inputs);
}

TEST_CASE("vLLM's and PyTorch's offsets give the bytes of start rows") {
  for (const bool moves_scales : {false, true}) {
    HostTensors inputs = inputs_for(300, 64, {0, 0, 100, 100, 300});
    if (moves_scales)
      inputs = {{"input", random_tensor(DType::U8, {300, 5}, 1)}, *inputs.find("input_offsets")};
    const HostTensors expected = on_both(inputs);
    for (const auto& [name, offsets, padded] :
         {std::tuple("vllm", ints({0, 0, 100, 100, 300, 300}), ints({0, 0, 128, 128, 384, 384})),
          {"pytorch", ints({0, 100, 100, 300, 300}), ints({0, 128, 128, 384, 384})}}) {
      inputs["input_offsets"] = offsets;
      inputs.erase("output_offsets");
      for (int given = 0; given < 2; ++given, inputs["output_offsets"] = padded) {
        const Fusion fusion = grouped_fusion(inputs, offset_convention_named(name));
        CHECK_SAME(run_like_cpu(fusion, inputs, {}, {}, 0), expected);
      }
    }
  }
}

TEST_CASE("rows after the last listed end have zero codes and no scales, and come back as zero") {
  HostTensors inputs = inputs_for(40, 64, {});
  inputs["input"] = filled(DType::BF16, {40, 64}, 3);
  inputs["global_scale"] = floats(DType::F32, {3}, {2, 4, 0});
  Fusion f;
  const Quantized q = grouped_block_quantize(
      input_like(f, inputs, "input"), nvfp4(), f.input("input_offsets", DType::I32, {3}),
      {input_like(f, inputs, "global_scale"), {}, OffsetConvention::PyTorch});
  f.output("", q);
  f.output("restored", dequantize(q, DType::F32));
  for (const int end : {0, 33}) {
    inputs["input_offsets"] = ints({end / 2, end, end});
    const HostTensors outputs = run_like_cpu(f, inputs, {}, {}, 0);
    CHECK_SAME(outputs.at("restored"),
               floats(DType::F32, {40, 64}, std::vector(std::size_t{64} * end, 3.0F)));
    CHECK_SAME(run_guarded(compile(f), inputs).at("packed"),
               bytes({40, 32}, std::vector(std::size_t{32} * end, 0x77)));
  }
  for (const std::vector<std::int32_t>& ends :
       {std::vector{10, 20, 41}, {-1, 20, 40}, {30, 20, 40}}) {
    inputs["input_offsets"] = ints(ends);
    CHECK_REFUSED(run_guarded(compile(f), inputs), "bad input offsets");
    CHECK_REFUSED(evaluate(f, inputs), "bad input offsets");
  }
}

TEST_CASE(
    "a grouped input is dequantized as the golden linear one is, and its offsets are checked") {
  const auto many = [](const std::string& name) {
    return golden("block_scaled").at("bf16.many." + name);
  };
  HostTensors inputs{{"offsets", many("input_offsets")}, {"padded", many("output_offsets")}};
  for (const std::string name : {"g", "l"}) {
    inputs[name + ".packed"] = many("nvfp4_global.packed");
    inputs[name + ".scales"] =
        many(name == "g" ? "nvfp4_global.scales_grouped" : "nvfp4_global.scales");
    inputs[name + ".global_scale"] = many("global_scale");
  }
  Fusion f;
  const Value offsets = input_like(f, inputs, "offsets");
  const Quantized grouped = grouped_input("g", nvfp4(), {300, 128}, offsets,
                                          {.output_offsets = input_like(f, inputs, "padded")});
  f.output("grouped", dequantize(grouped, DType::F32));
  f.output("linear", dequantize(f.input("l", nvfp4(), {300, 128}), DType::F32));
  CHECK_EQ(kernel_count(compile(f)), 1);
  const HostTensors outputs = run_like_cpu(f, inputs);
  CHECK_SAME(outputs.at("grouped"), outputs.at("linear"));

  inputs["padded"] = ints(std::vector(130, 1 << 30));
  CHECK_REFUSED(run_guarded(compile(f), inputs), "bad output offsets");
}

TEST_CASE("a computed global scale leaves out the rows after the last listed end") {
  std::vector<float> values(std::size_t{3} * 48, 4);
  values.resize(std::size_t{5} * 48, 1e30F);
  const HostTensors inputs{{"input", floats(DType::BF16, {5, 48}, values)},
                           {"input_offsets", ints({0, 1, 3})}};
  const Fusion fusion = grouped_fusion(inputs, OffsetConvention::Vllm);
  CHECK_SAME(
      run_like_cpu(Fusion::from_json(fusion.to_json()), inputs, {}, {}, 0).at("global_scale"),
      filled(DType::F32, {1}, 672));
}

TEST_CASE("whatever lies in an input's rows after the last listed end is read as zero") {
  Fusion f;
  const Quantized q = grouped_input("", mxfp8(), {2, 32}, f.input("offsets", DType::I32, {2}),
                                    {.convention = OffsetConvention::Vllm});
  f.output("y", dequantize(q, DType::F32));
  std::vector<int> codes(32, 0x38);
  codes.resize(64, 0xFF);
  const HostTensors inputs{{"offsets", ints({0, 1})},
                           {"packed", bytes({2, 32}, codes)},
                           {"scales", bytes({129, 4}, {128})}};
  CHECK_SAME(run_like_cpu(f, inputs).at("y"), floats(DType::F32, {2, 32}, std::vector(32, 2.0F)));
}

TEST_CASE("requantizing shares a kernel only if the groups stay the same") {
  const HostTensors inputs{
      {"x", random_tensor(DType::BF16, {150, 64}, 1)}, {"a", ints({0, 20})}, {"b", ints({0, 149})}};
  for (const bool same : {true, false}) {
    Fusion f;
    const Value a = input_like(f, inputs, "a");
    const Value b = input_like(f, inputs, "b");
    const Quantized first = grouped_block_quantize(input_like(f, inputs, "x"), mxfp8(), a);
    f.output("", grouped_block_quantize(dequantize(first, DType::BF16) * 2, mxfp4(), same ? a : b));
    CHECK_EQ(kernel_count(compile(f)), same ? 2 : 3);
    run_like_cpu(f, inputs, {}, {}, 0);
  }
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
