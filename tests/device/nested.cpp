// Nested statistics, on the device and on the CPU.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/floats.cuh"
#include "support/checks.hpp"

TEST_SUITE_BEGIN("nested");

namespace qfuse::test {
namespace {

Fusion round_trip(Format format, DType dtype, bool given_offset = false) {
  Fusion f;
  QuantizeOptions options;
  if (given_offset) options.nested_offset = f.input("offset", DType::F32, {1});
  const Quantized q = quantize(f.input("input", dtype, {"n"}), nested(format), options);
  f.output("", q);
  f.output("dequantized", dequantize(q, dtype));
  return f;
}

HostTensors on_both(const Fusion& fusion, const HostTensors& inputs,
                    const CompileOptions& options = {}) {
  return run_like_cpu(fusion, inputs, options, {{"n", inputs.at("input").shape()[0]}});
}

int ulps_between(const HostTensor& a, float b) {
  return std::abs(static_cast<int>(device::to_bits(a.to_floats()[0]) - device::to_bits(b)));
}

void check_golden(const HostTensor& input, Format format, const std::string& prefix) {
  INFO(prefix);
  const HostTensors& file = golden("blockwise");
  const DType dtype = input.dtype();
  const HostTensor& offset = file.at(prefix + "nested.offset");
  const HostTensors outputs =
      on_both(round_trip(format, dtype, true), {{"input", input}, {"offset", offset}});
  CHECK_SAME(outputs.at("packed"), file.at(prefix + "packed"));
  CHECK_SAME(outputs.at("scales"), file.at(prefix + "nested.codes"));
  CHECK_SAME(outputs.at("nested_scales"), file.at(prefix + "nested.absmax"));
  CHECK_SAME(outputs.at("nested_offset"), offset);
  CHECK_SAME(outputs.at("nested_map"), file.at("dynamic_map"));
  if (file.contains(prefix + "nested.dequantized")) {
    CHECK_SAME(outputs.at("dequantized"), file.at(prefix + "nested.dequantized"));
  }
  const HostTensors computed = evaluate(round_trip(format, dtype), {{"input", input}});
  CHECK_LE(ulps_between(computed.at("nested_offset"), offset.to_floats()[0]), 3);
}

TEST_CASE("with bitsandbytes' offset the bytes are its own, and ours is a few ulp from it") {
  for (const auto& [input, format, prefix] : blockwise_cases()) check_golden(input, format, prefix);
}

TEST_CASE("the offset is the mean of the scales, with the same bits for every tile and size") {
  const Fusion fusion = round_trip(nf4(32), DType::BF16);
  for (const int count : {0, 1, 15, 16, 17, 31, 32, 33, 63, 64, 65, 8191, 8192, 8193, 70'001}) {
    INFO("count ", count);
    const HostTensors inputs{{"input", random_tensor(DType::BF16, {count}, count)}};
    const HostTensors outputs = on_both(fusion, inputs);
    on_both(fusion, inputs, {.rowwise_tile = {{"m", 8}, {"k", 32}, {"warps", 2}}});
    on_both(fusion, inputs, {.rowwise_tile = {{"k", 8}, {"warps", 1}, {"blocks_per_sm", 1}}});

    Fusion plain;
    plain.output("", quantize(input_like(plain, inputs, "input"), nf4(32)));
    const std::vector<float> scales = evaluate(plain, inputs).at("scales").to_floats();
    const double mean = std::reduce(scales.begin(), scales.end(), 0.0) /
                        std::max<double>(1, static_cast<double>(scales.size()));
    CHECK_LE(ulps_between(outputs.at("nested_offset"), static_cast<float>(mean)), 2);
  }
}

TEST_CASE("NaN and Inf spoil only their own 256 blocks, and huge scales do not overflow the mean") {
  constexpr int kGroup = 256 * 32;
  std::vector<float> values(std::size_t{4} * kGroup, 3e37F);
  values[kGroup] = std::nanf("");
  values[2 * kGroup + 77] = -INFINITY;
  const Fusion fusion = round_trip(fp4(32), DType::F32);
  const HostTensors inputs{{"input", floats(DType::F32, {std::ssize(values)}, values)}};
  for (const HostTensors& outputs :
       {run_guarded(compile(fusion), inputs, {{"n", values.size()}}), evaluate(fusion, inputs)}) {
    const std::vector<float> restored = outputs.at("dequantized").to_floats();
    for (std::size_t i = 0; i < restored.size(); ++i) {
      const bool spoiled = i / kGroup == 1 || i / kGroup == 2;
      REQUIRE((spoiled ? std::isnan(restored[i]) : restored[i] == doctest::Approx(3e37)));
    }
  }
}

TEST_CASE("a workspace that does not start on a line of L2 is not overrun") {
  const Fusion fusion = round_trip(nf4(32), DType::BF16);
  const HostTensors inputs{{"input", random_tensor(DType::BF16, {2048}, 1)}};
  const Program program = compile(fusion);
  const Sizes sizes{{"n", 2048}};
  const std::size_t size = program.workspace_bytes(sizes);
  const DeviceTensor memory(DType::U8, {static_cast<std::int64_t>(size) + 32});
  const Workspace workspace{static_cast<std::byte*>(memory.data()) + 16, size};
  CHECK_SAME(run_guarded(program, inputs, sizes, 0xFF, workspace), evaluate(fusion, inputs));
  const HostTensor after = memory.to_host();
  for (const auto guard : {after.bytes().first(16), after.bytes().last(16)}) {
    CHECK_EQ(std::ranges::count(guard, std::byte{0}), 16);
  }
}

TEST_CASE("the offset may be a constant") {
  Fusion f;
  f.output("", quantize(f.input("x", DType::BF16, {700}), nested(nf4()),
                        {.nested_offset = f.constant(2.5)}));
  CHECK_SAME(run_like_cpu(f, random_inputs(f)).at("nested_offset"), filled(DType::F32, {1}, 2.5));
}

TEST_CASE("an input is decoded with its own map") {
  Fusion f;
  f.output("y", dequantize(f.input("", nested(nf4(32)), {2}), DType::F32));
  const HostTensors inputs{{"packed", bytes({1}, {0xF0})},
                           {"scales", bytes({1}, {2})},
                           {"nested_scales", filled(DType::F32, {1}, 4)},
                           {"nested_offset", filled(DType::F32, {1}, 1)},
                           {"nested_map", floats(DType::F32, {256}, {0, 0, 0.5})}};
  CHECK_SAME(run_like_cpu(f, inputs).at("y"), floats(DType::F32, {2}, {3, -3}));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
