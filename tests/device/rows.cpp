// Reductions along rows, and what is built from them.
#include <cmath>

#include "support/checks.hpp"

TEST_SUITE_BEGIN("rows");

namespace qfuse::test {
namespace {

Fusion reductions(DType dtype, int columns) {
  Fusion f;
  const Value x = f.input("x", dtype, {"m", columns});
  f.output("sum", row_sum(x));
  f.output("mean", row_mean(x));
  f.output("max", row_max(x));
  f.output("shifted", x - row_min(x));
  return f;
}

TEST_CASE("reductions have their textbook values, and NaN wins") {
  const HostTensors inputs{{"x", floats(DType::BF16, {2, 3}, {-1, -8, -3, 2, NAN, 1})}};
  const Fusion f = reductions(DType::BF16, 3);
  const HostTensors outputs = run_like_cpu(f, inputs, {}, {{"m", 2}});
  CHECK_SAME(outputs,
             (HostTensors{{"sum", floats(DType::BF16, {2, 1}, {-12, NAN})},
                          {"mean", floats(DType::BF16, {2, 1}, {-4, NAN})},
                          {"max", floats(DType::BF16, {2, 1}, {-1, NAN})},
                          {"shifted", floats(DType::BF16, {2, 3}, {7, 0, 5, NAN, NAN, NAN})}}));
}

TEST_CASE("rows of any length give the CPU's bits, in one kernel") {
  for (const int columns : {1, 8, 17, 128, 255, 257, 2880, 5120, 40'003, 65'536}) {
    const Fusion f = reductions(DType::F32, columns);
    for (const int rows : {0, 1, columns < 300 ? 67 : 2}) {
      INFO(rows, " x ", columns);
      CHECK_EQ(kernel_count(compile(f), {{"m", rows}}), 1);
      run_like_cpu(f, random_inputs(f, {{"m", rows}}), {}, {{"m", rows}});
    }
  }
}

TEST_CASE("a sum has the same bits whether its row is held or streamed, by a warp or by many") {
  const Fusion f = reductions(DType::F32, 2880);
  const HostTensors inputs = random_inputs(f, {{"m", 9}});
  for (const TileOverrides& tile : {TileOverrides{{"m", 1}, {"k", 8}, {"warps", 1}},
                                    {{"m", 2}, {"k", 16}, {"warps", 2}, {"blocks_per_sm", 1}},
                                    {{"m", 3}, {"k", 32}, {"warps", 1}},
                                    {{"m", 5}, {"k", 8}, {"warps", 3}},
                                    {{"m", 8}, {"k", 8}, {"warps", 16}}}) {
    run_like_cpu(f, inputs, {.rowwise_tile = tile}, {{"m", 9}});
  }
}

TEST_CASE("residual add, RMSNorm and quantize are one kernel for every format") {
  for (const auto& [format, columns] : {std::pair(nvfp4(ScaleLayout::Swizzled), 2880),
                                        {mxfp8(ScaleLayout::Swizzled), 96},
                                        {nf4(1024), 5120},
                                        {qint4(), 896},
                                        {qint2(kWholeRow), 2880}}) {
    const std::string_view name = name_of(format.kind);
    INFO(name);
    Fusion f;
    const Value sum =
        f.input("x", DType::BF16, {2, columns}) + f.input("r", DType::BF16, {2, columns});
    f.output("residual", sum);
    QuantizeOptions options;
    if (format.kind == FormatKind::NVFP4) options.global_scale = f.constant(100);
    f.output("q", quantize(rms_norm(sum, f.input("w", DType::BF16, {columns})), format, options));
    CHECK_EQ(kernel_count(compile(f)), 1);
    CHECK_EQ(compile(f).workspace_bytes(), 0);
    run_like_cpu(f, random_inputs(f));
  }
}

TEST_CASE("RMSNorm agrees with its formula in double precision") {
  Fusion f;
  f.output("y",
           rms_norm(f.input("x", DType::F32, {1, 300}), f.input("w", DType::F32, {300}), 0.25));
  const HostTensors inputs = random_inputs(f);
  std::vector<float> expected = inputs.at("x").to_floats();
  double squares = 0;
  for (const double x : expected) squares += x * x;
  const std::vector<float> weights = inputs.at("w").to_floats();
  for (int i = 0; i < 300; ++i)
    expected[i] *= static_cast<float>(weights[i] / std::sqrt(squares / 300 + 0.25));
  check_close(run_like_cpu(f, inputs).at("y"), floats(DType::F32, {1, 300}, expected));
}

TEST_CASE("LayerNorm's two reductions and its statistics share a kernel") {
  Fusion f;
  const Value x = cast(f.input("x", DType::F16, {2, 3, 200}), DType::F32);
  const Value mean = row_mean(x);
  const Value inverse_deviation = rsqrt(row_mean((x - mean) * (x - mean)) + 1e-5);
  f.output("mean", mean);
  f.output("inverse_deviation", inverse_deviation);
  f.output("y", cast((x - mean) * inverse_deviation, DType::F16));
  CHECK_EQ(kernel_count(compile(f)), 1);
  run_like_cpu(f, random_inputs(f));
  run_like_cpu(f, random_inputs(f), {.fuse = false});
}

TEST_CASE("a norm before a quantize that needs the whole tensor, or whose blocks span rows") {
  for (const auto& [format, kernels] :
       {std::pair(nvfp4(), 3), {nf4(128), 2}, {nested(nf4(32)), 3}}) {
    Fusion f;
    const Value x = f.input("x", DType::BF16, {5, 160});
    f.output("q", quantize(rms_norm(x, f.input("w", DType::BF16, {160})), format));
    CHECK_EQ(kernel_count(compile(f)), kernels);
    run_like_cpu(f, random_inputs(f));
  }
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
