// Small inputs that expose faults which other tools have shipped. The suites of each op have more.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "builtins/builtins.hpp"
#include "support/checks.hpp"

TEST_SUITE_BEGIN("known_faults");

namespace qfuse::test {
namespace {

constexpr auto kSwizzled = ScaleLayout::Swizzled;

HostTensor repeated(const Extents& shape, int byte) {
  HostTensor tensor(DType::U8, shape);
  std::ranges::fill(tensor.bytes(), std::byte(byte));
  return tensor;
}

// Each expert gets one row of ones.
HostTensor products_of_ones(const Quantized& weight, Fusion& f, HostTensors inputs) {
  inputs["x"] = filled(DType::BF16, {2, 64}, 1);
  inputs["offsets"] = ints({0, 1});
  const Value x = input_like(f, inputs, "x");
  f.output("y", grouped_matmul(x, weight, input_like(f, inputs, "offsets")));
  return run_guarded(compile(f), inputs).at("y");
}

HostTensor two_rows(std::int64_t columns, float first, float second) {
  std::vector values(columns, first);
  values.resize(2 * columns, second);
  return floats(DType::BF16, {2, columns}, values);
}

TEST_CASE("the last thread block writes only the scales and bytes that exist") {
  const Fusion f = builtins::quantize(nf4(), {DType::BF16, {"n"}}, {});
  for (const int count : {64, 3 * 64, 9 * 64, 65}) {
    const HostTensors outputs =
        run_like_cpu(f, {{"input", filled(DType::BF16, {count}, 2)}}, {}, {{"n", count}});
    CHECK_SAME(outputs.at("scales"), filled(DType::F32, {(count + 63) / 64}, 2));
    CHECK_EQ(outputs.at("packed").bytes().size(), (count + 1) / 2);
  }
}

TEST_CASE("NVFP4's smallest block scale is not flushed in bf16") {
  const Fusion f = builtins::matmul(nvfp4(), {{DType::BF16, {1, 64}}, {1, 64}, {}, {}, {}});
  const HostTensors inputs{{"x", filled(DType::BF16, {1, 64}, 1)},
                           {"weight.packed", repeated({1, 32}, 0x77)},
                           {"weight.scales", repeated({1, 4}, 0x01)},
                           {"weight.global_scale", filled(DType::F32, {1}, 1)}};
  CHECK_SAME(run_guarded(compile(f), inputs).at("y"), filled(DType::BF16, {1, 1}, 0.75));
}

TEST_CASE("experts with equal codes and block scales keep their own global scales") {
  Fusion f;
  const Quantized weight = f.input("w", nvfp4(), {2, 8, 64}, f.input("scale", DType::F32, {2}));
  const HostTensors inputs{{"w.packed", repeated({2, 8, 32}, 0x77)},
                           {"w.scales", repeated({2, 8, 4}, 0x38)},
                           {"scale", floats(DType::F32, {2}, {1, 0.5})}};
  CHECK_SAME(products_of_ones(weight, f, inputs), two_rows(8, 384, 768));
}

TEST_CASE("old memory in the padding of scales never reaches a product") {
  Fusion f;
  const Quantized x =
      quantize(f.input("x", DType::BF16, {1, 48}), nvfp4(kSwizzled), {f.constant(2688)});
  f.output("q", x);
  f.output("y", matmul(x, f.input("w", DType::BF16, {1, 48})));
  const HostTensor ones = filled(DType::BF16, {1, 48}, 1);
  const HostTensors outputs = run_guarded(compile(f), {{"x", ones}, {"w", ones}}, {}, 0x7F);
  CHECK_SAME(outputs.at("q.scales"), bytes({128, 4}, {0x7E, 0x7E, 0x7E}));
  CHECK_SAME(outputs.at("y"), filled(DType::BF16, {1, 1}, 48));
}

TEST_CASE("an expert's swizzled scales begin after the padding of the one before") {
  Fusion f;
  HostTensor weights = two_rows(std::int64_t{160} * 64, 6, 12);
  weights.reshape({2, 160, 64});
  const Quantized stack =
      quantize(f.input("w", DType::BF16, {2, 160, 64}), nvfp4(kSwizzled), {f.constant(1)});
  f.output("q", stack);
  const HostTensor scales = run_like_cpu(f, {{"w", weights}}).at("q.scales");
  CHECK_EQ(std::to_integer<int>(scales.bytes()[1024 - 512]), 0x38);
  CHECK_EQ(std::to_integer<int>(scales.bytes()[1024]), 0x40);
  CHECK_SAME(products_of_ones(stack, f, {{"w", weights}}), two_rows(160, 384, 768));
}

TEST_CASE("the search for an expert stays within the offsets, and one global scale serves all") {
  const auto fusion_for = [](int experts, int scales) {
    return builtins::grouped_quantize(
        nvfp4(),
        {{DType::BF16, {experts, 64}}, {DType::I32, {experts}}, {}, {{DType::F32, {scales}}}});
  };
  for (const int experts : {1, 3, 4, 36, 60}) {
    std::vector<std::int32_t> offsets(experts);
    std::iota(offsets.begin(), offsets.end(), 0);
    const HostTensors inputs{{"input", filled(DType::BF16, {experts, 64}, 1)},
                             {"input_offsets", ints(offsets)},
                             {"global_scale", filled(DType::F32, {1}, 2688)}};
    const HostTensor scales = run_guarded(compile(fusion_for(experts, 1)), inputs).at("scales");
    for (const std::size_t expert : offsets) {
      CHECK_SAME(HostTensor(DType::U8, {512}, scales.bytes().subspan(512 * expert, 512)),
                 bytes({512}, {0x7E, 0x7E, 0x7E, 0x7E}));
    }
  }
  CHECK_REFUSED(fusion_for(4, 3), "f32[3]", "f32[4]");
}

TEST_CASE("the ends of UE8M0 are powers of two, and NaN") {
  const HostTensors inputs{{"packed", repeated({3, 32}, 0x38)},
                           {"scales", bytes({3, 1}, {0, 254, 255})}};
  const std::vector<float> values =
      run_guarded(compile(builtins::dequantize(mxfp8(), {DType::F32, {3, 32}})), inputs)
          .at("output")
          .to_floats();
  CHECK_EQ(values[0], 0x1p-127F);
  CHECK_EQ(values[32], 0x1p127F);
  CHECK(std::isnan(values[64]));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
