#include <algorithm>
#include <cmath>

#include "builtins/builtins.hpp"
#include "formats/formats.hpp"
#include "support/checks.hpp"

TEST_SUITE_BEGIN("matmul");

namespace qfuse::test {
namespace {

struct Problem {
  Format format;
  DType dtype;
  std::int64_t n;
  std::int64_t k;

  Fusion fusion() const {
    return builtins::matmul(format, {{dtype, {"m", k}}, {n, k}, {}, {}, {}});
  }

  HostTensors inputs(const HostTensor& x, const HostTensor& weight) const {
    HostTensors tensors{{"x", x}};
    const Fusion quantizer = builtins::quantize(format, {weight.dtype(), {n, k}}, {});
    for (const auto& [name, part] : evaluate(quantizer, {{"input", weight}}))
      tensors["weight." + name] = part;
    return tensors;
  }

  HostTensors inputs(std::int64_t m) const {
    return inputs(random_tensor(dtype, {m, k}, m), random_tensor(DType::F32, {n, k}, 7));
  }

  void check(std::initializer_list<std::int64_t> token_counts,
             const CompileOptions& options = {}) const {
    const Program program = compile(fusion(), options);
    for (const std::int64_t m : token_counts) {
      INFO(fmt::format("{} {} block {}, m = {}, n = {}, k = {}, {}", name_of(dtype),
                       name_of(format.kind), format.block, m, n, k, options.matmul_tile));
      const HostTensors tensors = inputs(m);
      check_close(run_guarded(program, tensors, {{"m", m}}).at("y"),
                  evaluate(fusion(), tensors).at("y"));
    }
  }
};

TEST_CASE("any M, in every size class") {
  Problem{nf4(), DType::BF16, 72, 384}.check({0, 1, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 130});
  Problem{fp4(), DType::F16, 40, 1024}.check({1, 7, 16, 31});
}

TEST_CASE("any block size, also with blocks that span rows") {
  Problem{nf4(32), DType::F16, 17, 576}.check({3});
  Problem{fp4(128), DType::BF16, 33, 1152}.check({16});
  Problem{nf4(64), DType::BF16, 19, 96}.check({2});
  Problem{nf4(256), DType::F16, 50, 320}.check({9});
  Problem{fp4(4096), DType::BF16, 1, 8192}.check({1});
}

TEST_CASE("tiles with every kind of split, and K that leaves the pipeline part full") {
  const std::vector<TileOverrides> tiles{{{"m", 8},
                                          {"n", 16},
                                          {"warps_n", 1},
                                          {"warps_k", 16},
                                          {"k", 2048},
                                          {"stages", 2},
                                          {"split_k", 1}},
                                         {{"m", 16},
                                          {"n", 48},
                                          {"warps_n", 1},
                                          {"warps_k", 8},
                                          {"k", 512},
                                          {"stages", 5},
                                          {"split_k", 2}},
                                         {{"m", 16},
                                          {"n", 64},
                                          {"warps_n", 2},
                                          {"warps_k", 4},
                                          {"k", 256},
                                          {"stages", 3},
                                          {"split_k", 4}},
                                         {{"m", 32},
                                          {"n", 64},
                                          {"warps_n", 4},
                                          {"warps_k", 2},
                                          {"k", 256},
                                          {"stages", 4},
                                          {"blocks_n", 2}}};
  for (const TileOverrides& tile : tiles) {
    Problem{nf4(), DType::BF16, 97, 1856}.check({tile.at("m") - 1}, {.matmul_tile = tile});
  }
}

TEST_CASE("plans for other GPUs give right results here") {
  for (const char* const arch : {"sm_103a", "sm_100a", "sm_80", "sm_120a"}) {
    INFO(std::string(arch));
    Problem{nf4(), DType::BF16, 20, 1024}.check({3}, {.arch = arch});
  }
}

TEST_CASE("what tensor cores cannot take runs on the fp32 cores") {
  Problem{nf4(), DType::BF16, 37, 75}.check({1, 5, 19});
  Problem{fp4(), DType::F32, 9, 600}.check({3});
  Problem{nvfp4(), DType::F16, 10, 48}.check({4});
  Problem{nvfp4(ScaleLayout::Swizzled), DType::BF16, 130, 80}.check({2});
  for (const Format format :
       {nested(nf4()), mxfp4(), mxfp8(), qint4(32), symmetric(qint2(kWholeRow))}) {
    Problem{for_source(format, DType::F32), DType::BF16, 9, 288}.check({2});
  }
  Problem{nf4(), DType::BF16, 8, 256}.check({2}, {.matmul_strategy = "simt"});
}

TEST_CASE("products agree with bitsandbytes'") {
  const HostTensors& file = golden("bnb_checkpoint_expected");
  for (const std::string layer : {"nf4_plain", "nf4_ragged_k"}) {
    HostTensors inputs{{"x", file.at(layer + ".x")}, {"weight", file.at(layer + ".original")}};
    builtins::MatmulInputs types{
        {DType::BF16, shape_of(inputs["x"])}, shape_of(inputs["weight"]), DType::BF16, {}, {}};
    if (golden("bnb_checkpoint").contains(layer + ".bias")) {
      inputs["bias"] = golden("bnb_checkpoint").at(layer + ".bias");
      types.bias = {DType::BF16, shape_of(inputs["bias"])};
    }
    // Both sides have their own rounding errors.
    const HostTensor y = run_guarded(compile(builtins::matmul(nf4(), types)), inputs).at("y");
    CHECK_LE(relative_rms_error(y, file.at(layer + ".y")), 1.5 * allowed_error(DType::BF16));
  }
}

TEST_CASE("large f16 activations meet tiny scales without overflow or flush") {
  const Problem problem{fp4(), DType::F16, 40, 1024};
  const HostTensors inputs = problem.inputs(filled(DType::F16, {2, 1024}, 60000),
                                            random_tensor(DType::F32, {40, 1024}, 1, 1e-9F));
  check_close(run_guarded(compile(problem.fusion()), inputs, {{"m", 2}}).at("y"),
              evaluate(problem.fusion(), inputs).at("y"));
}

TEST_CASE("a NaN stays in its own token and its own weight row") {
  const Problem problem{nf4(), DType::BF16, 72, 384};
  std::vector<float> x(std::size_t{3} * 384, 1);
  std::vector<float> weight(std::size_t{72} * 384, 1);
  x[384] = weight[std::size_t{5} * 384] = std::nanf("");
  const HostTensors inputs =
      problem.inputs(floats(DType::BF16, {3, 384}, x), floats(DType::F32, {72, 384}, weight));
  const std::vector<float> y =
      run_guarded(compile(problem.fusion()), inputs, {{"m", 3}}).at("y").to_floats();
  for (int i = 0; i < 3 * 72; ++i)
    CHECK((i / 72 == 1 || i % 72 == 5 ? std::isnan(y[i]) : y[i] == 384));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
