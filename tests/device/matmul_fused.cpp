// What shares a matmul's kernel.
#include "support/matmuls.hpp"

TEST_SUITE_BEGIN("matmul_fused");

namespace qfuse::test {
namespace {

// Both products are f32, so that the result is rounded once.
Fusion gated(const Problem& problem) {
  Fusion f;
  const Value x = f.input("x", problem.dtype, {"m", problem.k});
  const Value gate = problem.multiply(f, x, "w", DType::F32);
  const Value up = problem.multiply(f, x, "up", DType::F32);
  f.output("y", cast(silu(gate) * up, problem.dtype));
  return f;
}

TEST_CASE("a gated pair is one kernel, with the bits of separate ones") {
  for (const auto& [problem, m] : {std::pair(Problem{nf4(), DType::BF16, 200, 1024}, 3),
                                   {{nvfp4(ScaleLayout::Swizzled), DType::F16, 20, 2048}, 16},
                                   {{qint4(32), DType::F16, 70, 416}, 33},
                                   {{mxfp4(), DType::BF16, 33, 1536}, 70},
                                   {{std::nullopt, DType::BF16, 9, 1024}, 5},
                                   {{nvfp4(), DType::F32, 9, 64}, 2}}) {
    HostTensors inputs = problem.inputs(m);
    inputs.merge(
        problem.weight_from(random_tensor(DType::F32, {problem.n, problem.k}, 8, 0.01F), "up"));
    const Fusion f = gated(problem);
    const Sizes sizes{{"m", m}};
    CHECK_EQ(kernel_count(compile(f), sizes), 1);
    const HostTensor y = run_guarded(compile(f), inputs, sizes).at("y");
    check_close(y, evaluate(f, inputs).at("y"));
    CHECK_SAME(run_guarded(compile(f, {.fuse = false}), inputs, sizes).at("y"), y);
  }
}

TEST_CASE("each weight of a pair has its own global scale, and a bad one is an error") {
  const Problem problem{nvfp4(), DType::BF16, 24, 128};
  Fusion f;
  const Value x = f.input("x", DType::BF16, {2, 128});
  f.output("first", 2 * problem.multiply(f, x, "w"));
  f.output("second", problem.multiply(f, x, "up"));
  const Program program = compile(f);
  CHECK_EQ(kernel_count(program), 1);

  HostTensors inputs = problem.inputs(2);
  inputs["up.packed"] = inputs["w.packed"];
  inputs["up.scales"] = inputs["w.scales"];
  inputs["w.global_scale"] = floats(DType::F32, {1}, {1});
  inputs["up.global_scale"] = floats(DType::F32, {1}, {0.5});
  const HostTensors outputs = run_guarded(program, inputs);
  CHECK_SAME(outputs.at("first"), outputs.at("second"));
  check_close(outputs.at("second"), evaluate(f, inputs).at("second"));

  inputs["up.global_scale"] = floats(DType::F32, {1}, {0});
  CHECK_REFUSED(program.run_from_host(inputs), "global scale");
}

TEST_CASE("an epilogue is right when a thread has many outputs, and when a cluster shares them") {
  const Problem problem{mxfp4(), DType::BF16, 250, 512};
  Fusion f;
  const Value product = problem.multiply(f, f.input("x", DType::BF16, {29, 512}), "w", DType::F32);
  f.output("y", cast(gelu(product + f.input("bias", DType::F32, {250})) +
                         f.input("residual", DType::F32, {29, 250}),
                     DType::BF16));
  HostTensors inputs = problem.inputs(29);
  inputs["bias"] = random_tensor(DType::F32, {250}, 1, 20);
  inputs["residual"] = random_tensor(DType::F32, {29, 250}, 2, 20);
  for (const TileOverrides& tile : {TileOverrides{{"n", 128}, {"blocks_n", 2}, {"split_k", 1}},
                                    {{"n", 128}, {"blocks_n", 2}, {"split_k", 2}},
                                    {{"m", 128}, {"warpgroups", 1}, {"split_k", 2}}}) {
    const char* const strategy = tile.contains("warpgroups") ? "mma-large" : "mma";
    check_close(
        run_guarded(compile(f, {.matmul_strategy = strategy, .matmul_tile = tile}), inputs).at("y"),
        evaluate(f, inputs).at("y"));
  }
}

TEST_CASE("x may have leading dimensions and strided rows, also rows that repeat") {
  const Problem problem{nf4(), DType::BF16, 24, 192};
  Fusion f;
  f.output("y", problem.multiply(f, f.input("x", DType::BF16, {"batch", "time", 192}), "w"));
  const HostTensor whole = random_tensor(DType::BF16, {6, 200}, 1);
  const DeviceTensor x(whole);
  HostTensors inputs = problem.inputs(0);
  const DeviceTensor packed(inputs["w.packed"]);
  const DeviceTensor scales(inputs["w.scales"]);
  const DeviceTensor y(DType::BF16, {2, 3, 24});
  for (const CompileOptions& options : {CompileOptions{},
                                        {.matmul_tile = {{"tma", 0}}},
                                        {.matmul_strategy = "simt"},
                                        {.matmul_strategy = "mma-large"}}) {
    const Program program = compile(f, options);
    for (const std::int64_t stride : {200, 8, 0}) {
      inputs["x"] = HostTensor(DType::BF16, {2, 3, 192});
      for (std::int64_t row = 0; row < 6; ++row) {
        std::copy_n(&whole.bytes()[2 * row * stride], 384, &inputs["x"].bytes()[row * 384]);
      }
      program.run({{"x", x.data(), DType::BF16, {2, 3, 192}, {3 * stride, stride, 1}},
                   packed.named("w.packed"),
                   scales.named("w.scales")},
                  {y.named("y")});
      const HostTensor strided = y.to_host();
      CHECK_SAME(strided, program.run_from_host(inputs).at("y"));
      check_close(strided, evaluate(f, inputs).at("y"));
    }
  }
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
