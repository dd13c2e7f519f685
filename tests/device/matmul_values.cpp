// Products at the edges of each format's range, and against other tools.
#include <cmath>

#include "builtins/builtins.hpp"
#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "support/matmuls.hpp"

TEST_SUITE_BEGIN("matmul_values");

namespace qfuse::test {
namespace {

std::vector<float> product(const Problem& problem, const HostTensors& inputs,
                           std::optional<DType> result = {}, const CompileOptions& options = {}) {
  const Sizes sizes{{"m", inputs.at("x").shape()[0]}};
  return run_guarded(compile(problem.fusion(result), options), inputs, sizes).at("y").to_floats();
}

HostTensor repeated(const Extents& shape, int byte) {
  return bytes(shape, std::vector<int>(element_count(shape), byte));
}

TEST_CASE("products agree with bitsandbytes', from its own checkpoint") {
  const HostTensors& file = golden("bnb_checkpoint_expected");
  const HostTensors& checkpoint = golden("bnb_checkpoint");
  const Checkpoint reader(QFUSE_SOURCE_DIR "/tests/golden/bnb_checkpoint.safetensors");
  CHECK_EQ(reader.weights().size(), 5);
  for (const auto& item : reader.weights()) {
    const WeightType& weight = item.second;
    INFO(item.first);
    const std::string layer = item.first.substr(0, item.first.rfind('.'));
    HostTensors inputs = reader.weight(item.first).named("weight");
    inputs["x"] = file.at(layer + ".x");
    const DType dtype = inputs["x"].dtype();
    builtins::MatmulInputs types{
        {dtype, shape_of(inputs["x"])}, shape_of(file.at(layer + ".original")), {}, {}, {}};
    if (checkpoint.contains(layer + ".bias")) {
      inputs["bias"] = checkpoint.at(layer + ".bias");
      types.bias = {inputs["bias"].dtype(), shape_of(inputs["bias"])};
    }
    // Both sides have their own rounding errors.
    const HostTensor y =
        run_guarded(compile(builtins::matmul(weight.format, types)), inputs).at("y");
    CHECK_LE(relative_rms_error(y, file.at(layer + ".y")), 1.5 * allowed_error(dtype));
  }
}

TEST_CASE("large f16 activations meet tiny scales without overflow or flush") {
  for (const Format format : {fp4(), nested(nf4()), nvfp4(), mxfp4(), mxfp8(), qint4(), qint2(32),
                              with_float_zero_points(qint2())}) {
    const Problem problem{format, DType::F16, 40, 512};
    problem.check_with(problem.inputs(filled(DType::F16, {2, 512}, 60000),
                                      random_tensor(DType::F32, {40, 512}, 1, 1e-9F)));
  }
}

TEST_CASE("rounding does not add up over activations of one sign") {
  for (const Format format :
       {nf4(), nf4(512), fp4(), for_source(with_float_zero_points(qint2()), DType::F32)}) {
    for (const DType dtype : {DType::BF16, DType::F16}) {
      const Problem problem{format, dtype, 32, 8192};
      problem.check_with(
          problem.inputs(filled(dtype, {1, 8192}, 1), random_tensor(DType::F32, {32, 8192}, 1)));
    }
  }
}

// The kernel for many tokens rounds each scaled weight.
TEST_CASE("nor does it add up where weights are scaled before they are multiplied") {
  int index = 0;
  for (const Format format : {nf4(), nf4(128), nf4(4096), fp4(512), qint4(kWholeRow),
                              with_float_zero_points(qint4()), with_float_zero_points(qint2())}) {
    for (const DType dtype : {DType::BF16, DType::F16}) {
      if (++index % 4 > 1 && is_emulated()) continue;
      const Problem problem{format, dtype, is_emulated() ? 512 : 2048, is_emulated() ? 512 : 8192};
      problem.check_with(problem.inputs(filled(dtype, {1, problem.k}, 1),
                                        random_tensor(DType::F32, {problem.n, problem.k}, 1)),
                         {.matmul_strategy = "mma-large"});
    }
  }
}

TEST_CASE("a NaN stays in its own token and its own weight row") {
  std::vector<float> x(std::size_t{3} * 384, 1);
  std::vector<float> weight(std::size_t{40} * 384, 1.5);
  x[384] = weight[std::size_t{5} * 384] = std::nanf("");
  for (const std::optional<Format>& format :
       std::vector<std::optional<Format>>{nf4(), nvfp4(), mxfp4(), mxfp8(), qint4(),
                                          with_float_zero_points(qint2()), std::nullopt}) {
    const Problem problem{format, DType::BF16, 40, 384};
    const HostTensors inputs =
        problem.inputs(floats(DType::BF16, {3, 384}, x), floats(DType::F32, {40, 384}, weight));
    for (const char* const strategy : {"mma", "mma-large"}) {
      const std::vector<float> y = product(problem, inputs, {}, {.matmul_strategy = strategy});
      for (int i = 0; i < 3 * 40; ++i) {
        CHECK((i / 40 == 1 || i % 40 == 5 ? std::isnan(y[i]) : std::abs(y[i] - 576) <= 4));
      }
    }
  }
}

TEST_CASE("NVFP4's sum is not narrowed before its global scale") {
  const HostTensors inputs{{"x", filled(DType::F16, {1, 64}, 1)},
                           {"w.packed", repeated({1, 32}, 0x77)},
                           {"w.scales", repeated({1, 4}, 0x7E)},
                           {"w.global_scale", floats(DType::F32, {1}, {4096})}};
  CHECK_EQ(product({nvfp4(), DType::F16, 1, 64}, inputs)[0], 42);
}

// Each row has one byte in all its codes or scales, so its sum is exact.
TEST_CASE("every scale byte, and every MXFP8 code, gives the CPU's product") {
  const auto by_row = [](std::int64_t columns) {
    std::vector<int> values(256 * columns);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int>(i / columns);
    return bytes({256, columns}, values);
  };
  const auto check = [](Format format, DType dtype, int m, HostTensors inputs) {
    INFO(describe(format), " ", name_of(dtype));
    inputs["x"] = filled(dtype, {m, 64}, 1.0F / 256);
    const Problem problem{format, dtype, 256, 64};
    const std::vector<float> y = product(problem, inputs, DType::F32);
    const std::vector<float> expected =
        evaluate(problem.fusion(DType::F32), inputs).at("y").to_floats();
    for (int i = 0; i < 256; ++i)
      CHECK((std::isnan(expected[i]) ? std::isnan(y[i]) : y[i] == expected[i]));
  };
  for (const DType dtype : {DType::BF16, DType::F16}) {
    check(nvfp4(), dtype, 1,
          {{"w.packed", repeated({256, 32}, 0x71)},
           {"w.scales", by_row(4)},
           {"w.global_scale", floats(DType::F32, {1}, {1})}});
    for (const int m : {1, 17, 64}) {
      check(mxfp4(), dtype, m, {{"w.packed", repeated({256, 32}, 0x31)}, {"w.scales", by_row(2)}});
    }
    check(mxfp8(), dtype, 1, {{"w.packed", by_row(64)}, {"w.scales", repeated({256, 2}, 127)}});
  }
}

TEST_CASE("integers are decoded exactly, in every place and with every zero point") {
  constexpr int kDepth = 64;
  std::vector<float> identity(std::size_t{kDepth} * kDepth);
  for (std::size_t i = 0; i < identity.size(); i += kDepth + 1) identity[i] = 1;
  for (const Format format : {qint4(64), qint2(64), qint2(32)}) {
    const int bits = info(format).bits;
    const Extents groups{32, kDepth / format.block};
    std::vector<int> zero_points(element_count(groups));
    for (std::size_t i = 0; i < zero_points.size(); ++i)
      zero_points[i] = static_cast<int>(i % (1 << bits));
    for (const DType dtype : {DType::BF16, DType::F16}) {
      const HostTensors inputs{{"x", floats(dtype, {kDepth, kDepth}, identity)},
                               {"w.packed", random_tensor(DType::U8, {32, kDepth * bits / 8}, 1)},
                               {"w.scales", random_tensor(DType::BF16, groups, 2)},
                               {"w.zero_points", bytes(groups, zero_points)}};
      const Problem problem{format, dtype, 32, kDepth};
      problem.check_with(inputs);
      CHECK(product(problem, inputs, DType::F32, {.matmul_tile = {{"m", 16}}}) ==
            evaluate(problem.fusion(DType::F32), inputs).at("y").to_floats());
    }
  }
}

TEST_CASE("ternary weights are INT2 with a zero point of 1") {
  const HostTensors inputs{{"x", floats(DType::BF16, {1, 64}, {1, 10, 100, 1000})},
                           {"w.packed", bytes({1, 16}, {0b01'10'10'00})},
                           {"w.scales", floats(DType::BF16, {1, 1}, {0.5})},
                           {"w.zero_points", bytes({1, 1}, {1})}};
  CHECK_EQ(product({qint2(kWholeRow), DType::BF16, 1, 64}, inputs, DType::F32)[0], 54.5);
}

TEST_CASE("a float zero point may lie far outside the codes") {
  const Format format = for_source(with_float_zero_points(qint4(64)), DType::F32);
  for (const DType dtype : {DType::BF16, DType::F16}) {
    for (const float reach : {0.3F, 20.0F, 1e7F}) {
      for (const int m : {4, 64}) {
        Problem{format, dtype, 32, 256}.check_with(
            HostTensors{{"x", random_tensor(dtype, {m, 256}, 1)},
                        {"w.packed", random_tensor(DType::U8, {32, 128}, 2)},
                        {"w.scales", random_tensor(DType::F32, {32, 4}, 3, 1 / reach)},
                        {"w.zero_points", random_tensor(DType::F32, {32, 4}, 4, reach)}});
      }
    }
  }
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
