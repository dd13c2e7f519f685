#include <cmath>

#include "support/checks.hpp"

TEST_SUITE_BEGIN("ir");

namespace qfuse::test {
namespace {

struct Inputs {
  Fusion fusion;
  Value x = fusion.input("x", DType::BF16, {"m", 64});
  Value offsets = fusion.input("offsets", DType::I32, {4});

  Value input(DType dtype, Shape shape) {
    return fusion.input(fmt::format("in{}", count++), dtype, std::move(shape));
  }

  std::string parts(const Sizes& sizes) const {
    std::vector<std::string> texts;
    for (const TensorSpec& spec : compile(fusion, {.arch = "sm_80"}).outputs(sizes)) {
      texts.push_back(fmt::format("{} {}{}", spec.name, name_of(spec.dtype), spec.shape));
    }
    return fmt::format("{}", fmt::join(texts, "; "));
  }

  int count = 0;
};

TEST_CASE_FIXTURE(Inputs, "types follow from the operands") {
  CHECK((x * 0.5).dtype() == DType::BF16);
  CHECK((x + input(DType::F16, {64})).dtype() == DType::F32);
  CHECK((x + input(DType::BF16, {3, 1, 1})).shape() == Shape{3, "m", 64});
  CHECK(matmul(x, fusion.input("w", nf4(), {10, 64})).shape() == Shape{"m", 10});
  CHECK(grouped_block_quantize(x, nvfp4(), offsets).format().layout == ScaleLayout::Grouped);
}

TEST_CASE_FIXTURE(Inputs,
                  "a wrong op is refused as it is added, with the value and what is allowed") {
  CHECK_REFUSED(x + input(DType::BF16, {32}), "add:", "[m, 64] and [32]",
                "equal, or one of them 1");
  CHECK_REFUSED(x * input(DType::BF16, {"n", 64}), "mul:", "m and n");
  CHECK_REFUSED(silu(offsets), "silu:", "i32[4]", "allowed: bf16, f16, f32");
  CHECK_REFUSED(cast(x, DType::U8), "cast:", "u8", "allowed: bf16");
  CHECK_REFUSED(x * INFINITY, "constant:", "inf", "finite");
  CHECK_REFUSED(x + Fusion().input("other", DType::BF16, {64}), "another fusion");
  CHECK_REFUSED(silu(Value{}), "before it was assigned");

  CHECK_REFUSED(nf4(48), "nf4", "48", "allowed: 32, 64, 128");
  CHECK_REFUSED(format_named("int3"), "int3", "allowed: nf4, fp4, nvfp4");
  CHECK_REFUSED(quantize(offsets, nvfp4()), "quantize:", "i32[4]");
  CHECK_REFUSED(quantize(input(DType::F32, {2, 24}), nvfp4()), "quantize:", "K is 24",
                "multiple of 16");
  CHECK_REFUSED(quantize(input(DType::F32, {"n"}), nvfp4()), "K is n", "fixed size");
  CHECK_REFUSED(quantize(input(DType::F32, {2, 2, 2, 16}), nvfp4(ScaleLayout::Swizzled)),
                "[2, 2, 2, 16]", "[rows, K]");
  CHECK_REFUSED(quantize(x, nf4(), {fusion.constant(1)}), "nf4 has no global scale");
  CHECK_REFUSED(quantize(x, nvfp4(), {fusion.constant(0)}), "global scale is 0", "positive");

  CHECK_REFUSED(grouped_block_quantize(x, nf4(), offsets), "grouped_block_quantize:", "nf4",
                "use nvfp4");
  CHECK_REFUSED(grouped_block_quantize(x, nvfp4(), x), "offsets are bf16[m, 64]", "i32[E]");
  CHECK_REFUSED(grouped_block_quantize(x, nvfp4(), input(DType::I32, {4097})), "i32[4097]",
                "1 to 4096");
  CHECK_REFUSED(grouped_block_quantize(x, nvfp4(), offsets, {input(DType::F32, {3})}), "f32[3]",
                "f32[1], or f32[4]");
  CHECK_REFUSED(grouped_block_quantize(x, nvfp4(), offsets, {{}, input(DType::I32, {5})}), "i32[5]",
                "i32[4]");
  CHECK_REFUSED(preprocess_grouped_scales(x, offsets),
                "preprocess_grouped_scales:", "u8[rows, columns]");

  const Quantized weight = fusion.input("w", nf4(), {128, 64});
  for (const int m : {1, 2})
    CHECK_REFUSED(matmul(input(DType::BF16, {m, 128}), weight), "matmul:", "128]", "K = 64");
  CHECK_REFUSED(matmul(x, fusion.input("cube", nf4(), {2, 2, 64})), "matmul:", "[N, K]");
  CHECK_REFUSED(matmul(x, grouped_block_quantize(x, nvfp4(), offsets)),
                "matmul:", "linear or swizzled");
}

TEST_CASE_FIXTURE(Inputs, "a format is refused what its family does not have") {
  CHECK_REFUSED(nested(nvfp4()), "nvfp4", "nested statistics", "nf4 and fp4");
  CHECK_REFUSED(with_float_zero_points(nf4()), "nf4", "float zero points", "int4 and int2");
  CHECK_REFUSED(with_float_zero_points(symmetric(qint4())), "symmetric and have float zero");
  CHECK_REFUSED(matmul(x, input(DType::I32, {2, 64})), "matmul:", "i32[2, 64]", "floats");
  CHECK_REFUSED(symmetric(nf4()), "nf4", "symmetric", "int4 and int2");
  CHECK_REFUSED(qint4(256), "int4", "256", "32, 64, 128", "whole row");
  CHECK_REFUSED(nf4(kWholeRow), "nf4", "a whole row");
  CHECK_REFUSED(quantize(x, {.scale_rule = ScaleRule::Floor}), "nf4", "scale rule");
  CHECK_REFUSED(quantize(x, {.kind = FormatKind::INT4, .scale_dtype = DType::U8}), "u8", "bf16");
  CHECK_REFUSED(quantize(x, qint4()), "K is 64", "multiple of 128");
  CHECK_REFUSED(quantize(input(DType::F32, {2, 24}), qint2(kWholeRow)), "K is 24",
                "multiple of 16");
  CHECK_REFUSED(quantize(x, mxfp4(), {fusion.constant(1)}), "mxfp4 has no global scale");
  CHECK_REFUSED(quantize(x, nf4(), {{}, fusion.constant(1)}), "nested offset", "nested statistics");
  CHECK_REFUSED(quantize(x, nested(nf4()), {{}, x}), "nested offset is bf16[m, 64]", "f32[1]");
  CHECK_REFUSED(grouped_block_quantize(x, qint4(64), offsets), "int4", "grouped");
  CHECK_REFUSED(fusion.input("g", nvfp4(ScaleLayout::Grouped), {4, 64}), "grouped_input");
  CHECK_REFUSED(offset_convention_named("torch"), "'torch'", "starts, vllm, pytorch");
  CHECK_REFUSED(grouped_block_quantize(x, mxfp4(), input(DType::I32, {1}),
                                       {.convention = OffsetConvention::Vllm}),
                "i32[E + 1]");
}

TEST_CASE_FIXTURE(Inputs, "views and reductions have their shapes, or are refused") {
  CHECK(row_mean(x).shape() == Shape{"m", 1});
  CHECK(split(x, 4)[3].shape() == Shape{"m", 16});
  CHECK(gather(x, offsets).shape() == Shape{4, 64});
  CHECK_REFUSED(row_sum(input(DType::F32, {4, "k"})), "row_sum:", "K is k", "fixed size");
  CHECK_REFUSED(row_max(input(DType::F32, {})), "row_max:", "scalar");
  CHECK_REFUSED(slice(x, 8, 65), "slice:", "8 to 65", "<= 64");
  CHECK_REFUSED(slice(x, 8, 8), "slice:", "begin < end");
  CHECK_REFUSED(split(x, 3), "split:", "[m, 64]", "3 parts");
  CHECK_REFUSED(split(x, 0), "split:", "0 parts");
  CHECK_REFUSED(gather(x, x), "gather:", "i32[M]");
  CHECK_REFUSED(gather(input(DType::F32, {2, 2, 2}), offsets), "gather:", "[rows, K]");
}

TEST_CASE_FIXTURE(Inputs, "wrong names and sizes are refused") {
  CHECK_REFUSED(fusion.input("x", DType::F32, {1}), "already an input named 'x'");
  CHECK_REFUSED(fusion.input("", DType::F32, {1}), "needs a name");
  CHECK_REFUSED(fusion.input("a", DType::F32, {-1}), "input 'a'", "negative");
  CHECK_REFUSED(fusion.input("a", DType::F32, {1LL << 40, 1LL << 40}), "input 'a'", "2^40");
  CHECK_REFUSED(fusion.input("a", DType::F32, Shape(9, 1)), "9 dimensions", "up to 8");
  CHECK_REFUSED(compile(fusion, {.arch = "sm_90a"}), "no output");
  fusion.output("y", x);
  CHECK_REFUSED(fusion.output("y", -x), "already an output named 'y'");
  CHECK_REFUSED(compile(fusion, {.arch = "sm_90a"}).plan(), "'m' is not known");
  CHECK_REFUSED(compile(fusion, {.arch = "sm_90a"}).plan({{"rows", 1}}), "no size 'rows'", "[m]");
  CHECK_REFUSED(compile(fusion, {.arch = "sm_75"}), "sm_75", "sm_103a");
}

TEST_CASE_FIXTURE(Inputs, "quantized tensors show as their parts") {
  fusion.output("a", quantize(x, nf4()));
  fusion.output("b", quantize(x, nvfp4(ScaleLayout::Swizzled), {fusion.constant(1)}));
  fusion.output("", grouped_block_quantize(x, nvfp4(), offsets));
  CHECK_EQ(parts({{"m", 3}}),
           "a.packed u8[96]; a.scales f32[3]; b.packed u8[3, 32]; b.scales u8[128, 4]; "
           "packed u8[3, 32]; scales u8[511, 4]; global_scale f32[1]");
}

TEST_CASE_FIXTURE(Inputs, "zero points and nested statistics are parts of their own") {
  fusion.output("a", quantize(x, qint2(32)));
  fusion.output("b", quantize(cast(x, DType::F16), symmetric(qint4(kWholeRow))));
  fusion.output("", quantize(x, nested(fp4())));
  CHECK_EQ(parts({{"m", 300}}),
           "a.packed u8[300, 16]; a.scales bf16[300, 2]; a.zero_points u8[300, 2]; "
           "b.packed u8[300, 32]; b.scales f16[300, 1]; packed u8[9600]; scales u8[300]; "
           "nested_scales f32[2]; nested_offset f32[1]; nested_map f32[256]");
}

TEST_CASE_FIXTURE(Inputs, "the printed form") {
  fusion.output("q", grouped_block_quantize(silu(x) * 0.5, nvfp4(), offsets));
  CHECK_EQ(fusion.to_string(), R"(v0: bf16[m, 64] = input("x")
v1: i32[4] = input("offsets")
v2: bf16[m, 64] = silu(v0)
v3: f32[] = constant(0.5)
v4: bf16[m, 64] = mul(v2, v3)
v5: f32[1] = nvfp4_global_scale(v4)
v6: nvfp4<16, grouped>[m, 64] = grouped_block_quantize(v4, global_scale = v5, offsets = v1)
output "q" = v6
)");
}

TEST_CASE("the reference's pointwise ops have their textbook values") {
  Fusion fusion;
  const Value x = fusion.input("x", DType::F32, {});
  const std::vector<std::pair<Value, double>> cases{{2 - x, 3.5},
                                                    {x / 4, -0.375},
                                                    {maximum(x, -2), -1.5},
                                                    {minimum(x, -2), -2},
                                                    {relu(x) + 1, 1},
                                                    {exp(x), 0.22313016},
                                                    {tanh(x), -0.90514825},
                                                    {sqrt(-x), 1.22474487},
                                                    {rsqrt(abs(x)), 0.81649658},
                                                    {sigmoid(x), 0.18242552},
                                                    {silu(x), -0.27363829},
                                                    {gelu(x), -0.10021080},
                                                    {gelu_tanh(x), -0.10042842},
                                                    {cast(x * 0.3, DType::BF16), -0.44921875}};
  for (std::size_t i = 0; i < cases.size(); ++i) fusion.output(fmt::to_string(i), cases[i].first);
  const HostTensors outputs = evaluate(fusion, {{"x", filled(DType::F32, {}, -1.5)}});
  for (std::size_t i = 0; i < cases.size(); ++i) {
    CHECK_EQ(outputs.at(fmt::to_string(i)).to_floats()[0],
             doctest::Approx(cases[i].second).epsilon(1e-6));
  }
}

TEST_CASE("a grouped matmul, and a quantized x, are refused by cause") {
  Fusion f;
  const Value x = f.input("x", DType::BF16, {"m", 64});
  const Value offsets = f.input("offsets", DType::I32, {4});
  const Quantized w = f.input("w", nf4(), {4, 8, 64});
  const Quantized one = f.input("one", nf4(), {8, 64});
  CHECK(grouped_matmul(x, w, offsets).shape() == Shape{"m", 8});
  CHECK_REFUSED(grouped_matmul(x, one, offsets), "[E, N, K]");
  CHECK_REFUSED(matmul(x, w), "[N, K]");
  CHECK_REFUSED(grouped_matmul(x, w, f.input("five", DType::I32, {5})), "5 groups");
  CHECK_REFUSED(grouped_matmul(f.input("deep", DType::BF16, {2, 3, 64}), w, offsets), "[M, K]");
  CHECK_REFUSED(grouped_matmul(x, w, offsets, {f.input("b", DType::F32, {8})}), "bias", "[4, 8]");
  CHECK_REFUSED(matmul(quantize(x, qint4(64)), one), "int4", "nvfp4, mxfp4, mxfp8");

  const Value scales = f.input("scales", DType::F32, {4});
  const Quantized q = grouped_block_quantize(x, nvfp4(), offsets, {scales});
  CHECK_EQ(grouped_matmul(q, w, offsets).dtype(), DType::BF16);
  CHECK_REFUSED(matmul(q, one), "global scale for each group");
  CHECK_REFUSED(grouped_matmul(q, w, offsets, {.convention = OffsetConvention::PyTorch}), "pytorch",
                "starts");
  CHECK_REFUSED(f.input("three", nvfp4(), {3, 8, 64}, scales), "f32[3]");
}

TEST_CASE("without rows, the reference looks at no expert's global scale") {
  Fusion f;
  const Value x = f.input("x", DType::BF16, {0, 16});
  const Quantized weight = f.input("w", nvfp4(), {64, 1, 16}, f.input("scale", DType::F32, {64}));
  f.output("y", grouped_matmul(x, weight, f.input("offsets", DType::I32, {64})));
  HostTensors zeros;
  for (const TensorSpec& spec : compile(f, {.arch = "sm_80"}).inputs())
    zeros.try_emplace(spec.name, spec.dtype, spec.shape);
  CHECK_SAME(evaluate(f, zeros).at("y"), HostTensor(DType::BF16, {0, 1}));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
