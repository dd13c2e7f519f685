// NVFP4 with linear and swizzled scales, on the device and on the CPU.
#include <cmath>
#include <limits>

#include "builtins/builtins.hpp"
#include "support/checks.hpp"

TEST_SUITE_BEGIN("nvfp4");

namespace qfuse::test {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

HostTensors quantize_on_both(const HostTensor& input, std::optional<float> global_scale,
                             ScaleLayout layout = ScaleLayout::Linear) {
  HostTensors inputs{{"input", input}};
  std::optional<builtins::InputType> scale_type;
  if (global_scale) {
    inputs.emplace("global_scale", filled(DType::F32, {1}, *global_scale));
    scale_type = {DType::F32, {1}};
  }
  const Fusion fusion =
      builtins::quantize(nvfp4(layout), {input.dtype(), shape_of(input)}, scale_type);
  return run_like_cpu(fusion, inputs);
}

void check_golden(const std::string& prefix, ScaleLayout layout, const std::string& scales) {
  INFO(prefix, scales);
  const HostTensors& file = golden("block_scaled");
  const float global_scale = file.at(prefix + "global_scale").to_floats()[0];
  for (const auto& [name, scale] :
       {std::pair(prefix + "nvfp4.", 1.0F), {prefix + "nvfp4_global.", global_scale}}) {
    const HostTensors outputs = quantize_on_both(file.at(prefix + "input"), scale, layout);
    CHECK_SAME(outputs.at("packed"), file.at(name + "packed"));
    CHECK_SAME(outputs.at("scales"), file.at(name + scales));
  }
  const HostTensors computed = quantize_on_both(file.at(prefix + "input"), {});
  CHECK_SAME(computed.at("global_scale"), file.at(prefix + "global_scale"));
}

TEST_CASE("bytes and the computed global scale equal nvFuser's") {
  for (const DType dtype : kFloatTypes) {
    for (const char* const name : {"one_row", "ragged", "many"}) {
      const std::string prefix = fmt::format("{}.{}.", name_of(dtype), name);
      check_golden(prefix, ScaleLayout::Linear, "scales");
      check_golden(prefix, ScaleLayout::Swizzled, "scales_swizzled");
    }
  }
}

TEST_CASE("blocks that fix the order of the roundings") {
  struct Block {
    std::vector<float> elements;
    float global_scale;
    int scale;
    std::vector<int> packed;
  };
  const std::vector<Block> blocks{
      {{6, .25, .75, 1.25, 1.75, 2.5, 3.5, 5, -6, -.25, -.75, -0.0F, .5, 1, 3, 4},
       1,
       0x38,
       {0x07, 0x22, 0x44, 0x66, 0x8F, 0x8A, 0x21, 0x65}},
      {{1, .5, -.3F, .1F}, 1, 0x23, {0x57, 0x1B}},
      {{1, .5, -.3F, .1F}, 2688, 0x7E, {0x57, 0x1C}},
      {{11.25, 2.34375, 4.6875, 9.375}, 1, 0x3F, {0x37, 0x75}},
      {{3.125}, 768, 0x7C, {0x07}},
      {{2.25}, 896, 0x7A, {0x07}},
      {{0, -0.0F}, 5, 0x00, {0x80}},
      {{.017F, .008F}, 1, 0x01, {0x67}},
      {{.005F, -.001F, 1e-30F}, 1, 0x00, {0xF7, 0x07}},
      {{6000, 448, -1000}, 1, 0x7E, {0x27, 0x0C}},
      {{1, std::nanf("")}, 1, 0x7F, {}},
      {{1, -kInfinity}, 1, 0x7F, {}}};
  for (const Block& block : blocks) {
    INFO("first element ", block.elements[0]);
    const HostTensors outputs =
        quantize_on_both(floats(DType::F32, {1, 16}, block.elements), block.global_scale);
    CHECK_SAME(outputs.at("scales"), bytes({1, 1}, {block.scale}));
    CHECK_SAME(outputs.at("packed"), bytes({1, 8}, block.packed));
  }
}

TEST_CASE("swizzled padding is written as zero") {
  const HostTensors outputs =
      quantize_on_both(filled(DType::BF16, {1, 48}, 1), 2688, ScaleLayout::Swizzled);
  CHECK_SAME(outputs.at("scales"), bytes({128, 4}, {0x7E, 0x7E, 0x7E}));
}

TEST_CASE("the computed global scale ignores NaN and Inf, and is usable for zeros") {
  const auto scale_of = [](std::int64_t rows, std::vector<float> values) {
    return quantize_on_both(floats(DType::F32, {rows, 16}, std::move(values)), {})
        .at("global_scale")
        .to_floats()[0];
  };
  CHECK_EQ(scale_of(1, {std::nanf(""), -4, kInfinity}), 672);
  for (const float scale : {scale_of(1, {}), scale_of(1, {1e-44F}), scale_of(0, {})}) {
    CHECK(std::isnormal(scale));
    CHECK(std::isnormal(1 / scale));
  }
}

TEST_CASE("a global scale that is not finite and positive is an error") {
  const Fusion fusion = builtins::quantize(nvfp4(), {DType::F32, {1, 16}}, {{DType::F32, {1}}});
  const Program program = compile(fusion);
  for (const float scale : {0.0F, -1.0F, kInfinity, std::nanf(""), 1e-44F}) {
    const HostTensors inputs{{"input", filled(DType::F32, {1, 16}, 1)},
                             {"global_scale", filled(DType::F32, {1}, scale)}};
    CHECK_REFUSED(run_guarded(program, inputs), "global scale", "finite and positive");
    CHECK_REFUSED(evaluate(fusion, inputs), "global scale", "finite and positive");
  }
}

TEST_CASE("dequantize undoes both layouts, with a computed or a constant global scale") {
  Fusion f;
  const Value x = f.input("x", DType::BF16, {130, 80});
  f.output("linear", dequantize(quantize(x, nvfp4()), DType::F32));
  f.output("swizzled",
           dequantize(quantize(x, nvfp4(ScaleLayout::Swizzled), {f.constant(32)}), DType::F16));
  const HostTensors inputs = random_inputs(f);
  const HostTensors outputs = run_guarded(compile(f), inputs);
  CHECK_SAME(outputs, evaluate(f, inputs));
  for (const auto& output : outputs)
    CHECK_LT(relative_rms_error(output.second, inputs.at("x")), 0.11);
}

TEST_CASE("in a stack, each matrix is swizzled and padded by itself") {
  const HostTensors inputs{{"x", random_tensor(DType::BF16, {3, 130, 48}, 1)},
                           {"scales", floats(DType::F32, {3}, {500, 10, 200})}};
  Fusion f;
  const Value x = input_like(f, inputs, "x");
  const Quantized q = quantize(x, nvfp4(ScaleLayout::Swizzled), {input_like(f, inputs, "scales")});
  f.output("q", q);
  f.output("restored", dequantize(q, DType::F32));
  const HostTensor scales = run_like_cpu(f, inputs).at("q.scales");

  Fusion last;
  last.output("q", quantize(last.input("x", DType::BF16, {130, 48}), nvfp4(ScaleLayout::Swizzled),
                            {last.constant(200)}));
  const HostTensor matrix(DType::BF16, {130, 48}, inputs.at("x").bytes().last(2UL * 130 * 48));
  const HostTensor of_last(DType::U8, {256, 4}, scales.bytes().subspan(2UL * 256 * 4));
  CHECK_SAME(of_last, evaluate(last, {{"x", matrix}}).at("q.scales"));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
