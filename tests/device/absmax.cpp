// NF4 and FP4, on the device and on the CPU.
#include <algorithm>
#include <cmath>
#include <limits>

#include "support/checks.hpp"

TEST_SUITE_BEGIN("absmax");

namespace qfuse::test {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Quantizes and dequantizes "input", of any length.
Fusion round_trip(Format format, DType dtype) {
  Fusion f;
  const Quantized q = quantize(f.input("input", dtype, {"n"}), format);
  f.output("", q);
  f.output("dequantized", dequantize(q, dtype));
  return f;
}

// Gives the device's outputs, having checked that the CPU's are the same.
HostTensors on_both(const Fusion& fusion, const HostTensor& input,
                    const CompileOptions& options = {}) {
  return run_like_cpu(fusion, {{"input", input}}, options, {{"n", input.shape()[0]}});
}

TEST_CASE("bytes equal bitsandbytes'") {
  const HostTensors& file = golden("blockwise");
  for (const BlockwiseCase& each : blockwise_cases()) {
    const std::string& prefix = each.prefix;
    INFO(prefix);
    const HostTensors outputs = on_both(round_trip(each.format, each.input.dtype()), each.input);
    CHECK_SAME(outputs.at("packed"), file.at(prefix + "packed"));
    CHECK_SAME(outputs.at("scales"), file.at(prefix + "absmax"));
    if (file.contains(prefix + "dequantized")) {
      CHECK_SAME(outputs.at("dequantized"), file.at(prefix + "dequantized"));
    }
  }
}

TEST_CASE("every block size and tile gives the reference's bytes, either side of a tile's end") {
  const std::vector<std::pair<Format, TileOverrides>> cases{
      {nf4(128), {{"m", 2}, {"k", 16}, {"warps", 1}}},
      {fp4(512), {{"m", 4}, {"k", 8}, {"warps", 4}}},
      {nf4(1024), {{"m", 2}, {"k", 32}, {"warps", 2}, {"blocks_per_sm", 1}}},
      {fp4(2048), {{"m", 2}, {"k", 16}, {"warps", 8}}}};
  for (const auto& item : cases) {
    const TileOverrides& tile = item.second;
    const int edge = tile.at("m") * tile.at("k") * tile.at("warps") * 32;
    for (const int count : {0, edge - 1, edge, edge + 1, 5 * edge + 77}) {
      INFO("block ", item.first.block, ", count ", count);
      on_both(round_trip(item.first, DType::BF16), random_tensor(DType::BF16, {count}, count),
              {.rowwise_tile = tile});
    }
  }
}

TEST_CASE("zero, subnormal, huge and non-finite blocks") {
  std::vector<float> values(std::size_t{5} * 64);
  values[64] = 1e-40F;
  values[128] = 3e38F;
  values[192] = 1;
  values[193] = std::nanf("");
  values[256] = -kInfinity;
  const HostTensors inputs{{"input", floats(DType::F32, {320}, values)}};
  for (const Format format : {nf4(), fp4()}) {
    const Fusion fusion = round_trip(format, DType::F32);
    for (const HostTensors& outputs :
         {run_guarded(compile(fusion), inputs, {{"n", 320}}), evaluate(fusion, inputs)}) {
      const std::vector<float> scales = outputs.at("scales").to_floats();
      const std::vector<float> restored = outputs.at("dequantized").to_floats();
      CHECK_EQ(scales[0], 0);
      CHECK_EQ(scales[1], 0);
      CHECK_EQ(scales[2], 3e38F);
      CHECK(std::all_of(restored.begin(), restored.begin() + 192, [](float x) { return x == 0; }));
      CHECK(std::all_of(restored.begin() + 192, restored.end(),
                        [](float x) { return std::isnan(x); }));
      CHECK_EQ(std::to_integer<int>(outputs.at("packed").bytes()[0]), 0);
      CHECK_EQ(std::to_integer<int>(outputs.at("packed").bytes()[64]),
               format.kind == FormatKind::NF4 ? 0x77 : 0);
    }
  }
}

TEST_CASE("the filler after the last element is zero, whatever the fused math makes of zero") {
  Fusion f;
  f.output("", quantize(f.input("input", DType::BF16, {"n"}) + 100, nf4()));
  const HostTensors outputs = on_both(f, filled(DType::BF16, {3}, -98));
  CHECK_SAME(outputs.at("packed"), bytes({2}, {0xFF, 0xF7}));
  CHECK_SAME(outputs.at("scales"), filled(DType::F32, {1}, 2));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
