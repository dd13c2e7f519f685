// MXFP4 and MXFP8, on the device and on the CPU.
#include <cmath>
#include <numeric>

#include "builtins/builtins.hpp"
#include "core/floats.cuh"
#include "support/checks.hpp"

TEST_SUITE_BEGIN("mx");

namespace qfuse::test {
namespace {

constexpr ScaleLayout kLinear = ScaleLayout::Linear;

HostTensors quantize_on_both(const HostTensor& input, Format format) {
  return run_like_cpu(builtins::quantize(format, {input.dtype(), {"m", input.shape()[1]}}, {}),
                      {{"input", input}}, {}, {{"m", input.shape()[0]}});
}

HostTensors quantize_block(const std::vector<float>& elements, Format format) {
  return quantize_on_both(floats(DType::F32, {1, 32}, elements), format);
}

int exponent_of(float largest, Format format) {
  return std::to_integer<int>(quantize_block({largest}, format).at("scales").bytes()[0]);
}

TEST_CASE("bytes equal nvFuser's MXFP8 and torchao's MXFP4") {
  const HostTensors& file = golden("block_scaled");
  int cases = 0;
  for (const DType dtype : kFloatTypes) {
    for (const char* const name : {"one_row", "ragged", "many"}) {
      const std::string prefix = fmt::format("{}.{}.", name_of(dtype), name);
      for (const auto& [format, key, data] :
           {std::tuple(mxfp8(), prefix + "mxfp8.", "data"),
            {mxfp4(), prefix + "mxfp4_ceil.", "packed"},
            {mxfp4(kLinear, ScaleRule::Floor), prefix + "mxfp4_floor.", "packed"}}) {
        if (!file.contains(key + data)) continue;
        CHECK_SAME(
            quantize_on_both(file.at(prefix + "input"), format),
            (HostTensors{{"packed", file.at(key + data)}, {"scales", file.at(key + "scales")}}));
        ++cases;
      }
    }
  }
  CHECK_EQ(cases, 21);
}

TEST_CASE("each rule's exponents") {
  const auto check_rules = [](Format format, float largest, int floor, int round_up) {
    INFO("largest ", largest);
    CHECK_EQ(exponent_of(largest, format), round_up);
    format.scale_rule = ScaleRule::Floor;
    CHECK_EQ(exponent_of(largest, format), floor);
  };
  check_rules(mxfp4(), 3, 126, 126);
  for (const float largest : {4.0F, 5.0F, 6.0F}) check_rules(mxfp4(), largest, 127, 127);
  for (const float largest : {6.5F, 7.0F}) check_rules(mxfp4(), largest, 127, 128);
  check_rules(mxfp8(), 1, 119, 119);
  for (const float largest : {300.0F, 448.0F}) check_rules(mxfp8(), largest, 127, 127);
  for (const float largest : {450.0F, 496.0F}) check_rules(mxfp8(), largest, 127, 128);

  // Through bf16 this would become 2.
  check_rules(mxfp4(), device::from_bits(0x3FFFFFFF), 125, 126);
  check_rules(mxfp8(), device::from_bits(0x3FFFFFFF), 119, 120);
  check_rules(mxfp4(), device::kLargestFloat, 252, 253);
  for (const Format format : {mxfp4(), mxfp8()}) {
    for (const float largest : {0.0F, 1e-44F}) check_rules(format, largest, 0, 0);
    for (const float largest : {NAN, -INFINITY}) check_rules(format, largest, 255, 255);
  }
}

TEST_CASE("worked blocks") {
  const auto check_codes = [](const std::vector<float>& elements, Format format,
                              const std::vector<int>& packed) {
    const HostTensor actual = quantize_block(elements, format).at("packed");
    CHECK_SAME(actual, bytes(actual.shape(), packed));
  };
  check_codes({7, 1, -2.5, .3F}, mxfp4(kLinear, ScaleRule::Floor), {0x27, 0x1C});
  check_codes({7, 1, -2.5, .3F}, mxfp4(), {0x16, 0x0A});
  check_codes({500, 1, -3}, mxfp8(kLinear, ScaleRule::Floor), {0x7E, 0x38, 0xC4});
  check_codes({500, 1, -3}, mxfp8(), {0x78, 0x30, 0xBC});
  check_codes({0, -0.0F}, mxfp8(), {0x00, 0x80});
  check_codes({0x3p-127F, -0x1p-128F}, mxfp4(), {0x95});  // the smallest scale still counts
  check_codes({1, NAN}, mxfp8(), {});
}

TEST_CASE("every code and every exponent is decoded") {
  std::vector<int> all(256);
  std::iota(all.begin(), all.end(), 0);
  const auto decoded = [](const HostTensor& packed, const HostTensor& scales) {
    const Fusion f = builtins::dequantize(mxfp8(), {DType::F32, shape_of(packed)});
    return run_guarded(compile(f), {{"packed", packed}, {"scales", scales}})
        .at("output")
        .to_floats();
  };
  const std::vector<float> steps =
      decoded(bytes({256, 32}, std::vector(std::size_t{256} * 32, 0x38)), bytes({256, 1}, all));
  const std::vector<float> values =
      decoded(bytes({1, 256}, all), bytes({1, 8}, std::vector(8, 127)));
  for (int i = 0; i < 255; ++i) CHECK_EQ(steps[std::size_t{32} * i], std::ldexp(1.0F, i - 127));
  for (int code = 0; code < 0x7F; ++code) {
    const auto mantissa = static_cast<float>(code < 8 ? code : 8 + code % 8);
    CHECK_EQ(values[code], std::ldexp(mantissa, std::max(code / 8, 1) - 10));
    CHECK_EQ(values[code + 0x80], -values[code]);
  }
  for (const float value : {steps.back(), values[0x7F], values[0xFF]}) CHECK(std::isnan(value));
}

TEST_CASE("swizzled and grouped scales are the linear ones moved, and dequantize undoes them") {
  for (const auto& [format, error] : {std::pair(mxfp4(), 0.13), {mxfp8(), 0.03}}) {
    const HostTensors inputs{{"x", random_tensor(DType::BF16, {203, 96}, 1)},
                             {"offsets", ints({0, 0, 140, 140, 203})},
                             {"zero", ints({0})}};
    Format swizzled = format;
    swizzled.layout = ScaleLayout::Swizzled;
    Fusion f;
    const Value x = input_like(f, inputs, "x");
    const Value offsets = input_like(f, inputs, "offsets");
    const Value zero = input_like(f, inputs, "zero");
    const Value linear = f.input("linear", DType::U8, {203, 3});
    for (const auto& [name, q, groups] :
         {std::tuple(std::string("s"), quantize(x, swizzled), zero),
          {"g", grouped_block_quantize(x, format, offsets), offsets}}) {
      f.output(name, q);
      f.output(name + ".restored", dequantize(q, DType::BF16));
      f.output(name + ".moved", preprocess_grouped_scales(linear, groups));
    }
    HostTensors all = inputs;
    all["linear"] = quantize_on_both(inputs.at("x"), format).at("scales");
    const HostTensors outputs = run_like_cpu(f, all, {}, {}, 0);
    CHECK_SAME(outputs.at("g.scales"), outputs.at("g.moved"));
    CHECK_SAME(outputs.at("s.scales"),
               HostTensor(DType::U8, {256, 4}, outputs.at("s.moved").bytes().first(1024)));
    CHECK_SAME(outputs.at("g.restored"), outputs.at("s.restored"));
    CHECK_LT(relative_rms_error(outputs.at("s.restored"), inputs.at("x")), error);
  }
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
