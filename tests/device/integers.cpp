// INT4 and INT2, on the device and on the CPU.
#include <algorithm>
#include <cmath>

#include "support/checks.hpp"

TEST_SUITE_BEGIN("integers");

namespace qfuse::test {
namespace {

Fusion round_trip(const HostTensors& inputs, Format format, std::optional<DType> restored) {
  Fusion f;
  const Quantized q = quantize(input_like(f, inputs, "input"), format);
  f.output("", q);
  if (restored) f.output("dequantized", dequantize(q, *restored));
  return f;
}

void check_golden(DType dtype, Format format) {
  const HostTensors& file = golden("integers");
  const std::string prefix =
      fmt::format("{}.{}.{}.{}.", name_of(dtype), name_of(format.kind),
                  format.block == kWholeRow ? "row" : fmt::to_string(format.block),
                  format.symmetric ? "symmetric" : "zero_point");
  INFO(prefix);
  HostTensors expected;
  for (const char* const part : {"packed", "scales", "zero_points", "dequantized"}) {
    if (file.contains(prefix + part)) expected[part] = file.at(prefix + part);
  }
  const HostTensors inputs{{"input", file.at(fmt::format("{}.input", name_of(dtype)))}};
  const Fusion f = round_trip(
      inputs, format, expected.contains("dequantized") ? std::optional(dtype) : std::nullopt);
  CHECK_SAME(evaluate(f, inputs), expected);
  if (!is_emulated() || dtype == DType::BF16) CHECK_SAME(run_guarded(compile(f), inputs), expected);
}

TEST_CASE("bytes equal compressed-tensors'") {
  for (const DType dtype : kFloatTypes) {
    for (const int block : {32, 64, 128, kWholeRow}) {
      for (const Format format : {qint4(block), qint2(block)}) {
        check_golden(dtype, format);
        check_golden(dtype, symmetric(format));
      }
    }
  }
}

TEST_CASE("a float zero point puts a group's ends on the first and the last code") {
  const HostTensors inputs{{"input", floats(DType::F32, {1, 32}, {-1, 5, 1.2F, 2.9F})}};
  const HostTensors outputs =
      run_like_cpu(round_trip(inputs, with_float_zero_points(qint2(32)), DType::F32), inputs);
  CHECK_SAME(outputs.at("scales"), floats(DType::F32, {1, 1}, {2}));
  CHECK_SAME(outputs.at("zero_points"), floats(DType::F32, {1, 1}, {0.5}));
  std::vector<float> restored = outputs.at("dequantized").to_floats();
  restored.resize(4);
  CHECK(restored == std::vector<float>{-1, 5, 1, 3});
  for (const Format format : {qint4(), qint2(kWholeRow)}) {
    const HostTensors random{{"input", random_tensor(DType::BF16, {9, 384}, 1)}};
    run_like_cpu(round_trip(random, with_float_zero_points(format), DType::BF16), random);
  }
}

TEST_CASE("a whole row may have any multiple of 16 elements, and comes back within half a step") {
  for (const int columns : {16, 48, 688, 5120, 28'672, 70'000, 140'000}) {
    INFO(columns, " columns");
    const HostTensors inputs{{"input", random_tensor(DType::F32, {3, columns}, columns)}};
    const Format format = columns % 32 == 0 ? qint4(kWholeRow) : qint2(kWholeRow);
    const HostTensors outputs = run_like_cpu(round_trip(inputs, format, DType::F32), inputs);
    const std::vector<float> original = inputs.at("input").to_floats();
    const std::vector<float> restored = outputs.at("dequantized").to_floats();
    const std::vector<float> steps = outputs.at("scales").to_floats();
    REQUIRE_EQ(outputs.at("scales").shape(), Extents{3, 1});
    for (std::size_t i = 0; i < original.size(); ++i) {
      REQUIRE_LE(std::abs(restored[i] - original[i]), 0.5001F * steps[i / columns]);
    }
  }
}

TEST_CASE("zero, tiny, huge and non-finite groups") {
  for (const auto& [dtype, tiny, huge] :
       {std::tuple(DType::F32, 3e-42F, 3e38F), {DType::F16, 3e-5F, 6e4F}}) {
    std::vector<float> values(std::size_t{5} * 32);
    values[32] = tiny;
    values[64] = huge;  // a range that the dtype cannot hold
    values[65] = -huge;
    values[96] = std::nanf("");
    values[128] = -INFINITY;
    const HostTensors inputs{{"input", floats(dtype, {5, 32}, values)}};
    for (const Format format : {qint4(32), symmetric(qint4(32))}) {
      const Fusion f = round_trip(inputs, format, DType::F32);
      for (const HostTensors& outputs : {run_guarded(compile(f), inputs), evaluate(f, inputs)}) {
        const std::vector<float> restored = outputs.at("dequantized").to_floats();
        CHECK(std::all_of(&restored[0], &restored[32], [](float x) { return x == 0; }));
        for (const int i : {32, 64, 65}) CHECK_LE(std::abs(restored[i] / values[i] - 1), 0.08);
        CHECK(std::all_of(restored.begin() + 96, restored.end(),
                          [](float x) { return std::isnan(x); }));
      }
    }
  }
}

TEST_CASE("scales take the input's dtype unless the format names one") {
  const HostTensors inputs{{"input", floats(DType::F16, {1, 32}, {-1, 14, 2.5, 3.5})}};
  Format format = qint4(32);
  CHECK_SAME(run_like_cpu(round_trip(inputs, format, {}), inputs).at("scales"),
             filled(DType::F16, {1, 1}, 1));
  format.scale_dtype = DType::F32;
  std::vector<int> packed{0xF0, 0x44};  // ties go to even after the zero point is added
  packed.resize(16, 0x11);
  CHECK_SAME(run_like_cpu(round_trip(inputs, format, {}), inputs),
             (HostTensors{{"packed", bytes({1, 16}, packed)},
                          {"scales", filled(DType::F32, {1, 1}, 1)},
                          {"zero_points", bytes({1, 1}, {1})}}));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
