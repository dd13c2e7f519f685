// Shapes, tiles and strategies.
#include <random>

#include "formats/formats.hpp"
#include "support/matmuls.hpp"

TEST_SUITE_BEGIN("matmul");

namespace qfuse::test {
namespace {

std::string strategy_of(const Problem& problem) {
  return test::strategy_of(compile(problem.fusion()), 5);
}

TEST_CASE("any M, in every size class") {
  Problem{nf4(), DType::BF16, 72, 384}.check({0, 1, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 130});
  Problem{fp4(), DType::F16, 40, 1024}.check({1, 7, 16, 31});
}

TEST_CASE("any block size, also with blocks that span rows") {
  Problem{nf4(32), DType::F16, 17, 576}.check({3});
  Problem{fp4(128), DType::BF16, 33, 1152}.check({16});
  Problem{nf4(64), DType::BF16, 19, 96}.check({2});
  Problem{nested(nf4(256)), DType::F16, 250, 320}.check({9});
  Problem{fp4(4096), DType::BF16, 1, 8192}.check({1});
  Problem{qint4(), DType::BF16, 1, 128}.check({1});
}

TEST_CASE("tiles with every kind of split, and K that leaves the pipeline part full") {
  const auto tile = [](int m, int n, int warps_n, int warps_k, int k, int stages, int split_k) {
    return TileOverrides{{"m", m}, {"n", n},           {"warps_n", warps_n}, {"warps_k", warps_k},
                         {"k", k}, {"stages", stages}, {"split_k", split_k}};
  };
  for (const TileOverrides& forced :
       {tile(8, 16, 1, 16, 2048, 2, 1), tile(16, 48, 1, 8, 512, 5, 2),
        tile(16, 64, 2, 4, 256, 3, 4), tile(32, 112, 4, 2, 256, 4, 1), tile(4, 32, 2, 2, 256, 2, 8),
        tile(64, 32, 2, 4, 256, 2, 1)}) {
    Problem{nf4(), DType::BF16, 97, 1856}.check({forced.at("m") - 1}, {.matmul_tile = forced});
  }
}

// In the emulator each kernel takes about a second.
TEST_CASE("every format is right for seeded shapes, tiles and strategies") {
  std::mt19937 engine(1);
  const auto among = [&](std::initializer_list<int> values) {
    return values.begin()[engine() % values.size()];
  };
  for (int round = 0; round < (is_emulated() ? 2 : 4); ++round) {
    int index = round;
    for (const std::optional<Format>& format : every_weight_format()) {
      const int unit = depth_unit(format);
      const Problem problem{format, ++index % 2 == 0 ? DType::BF16 : DType::F16,
                            20 + static_cast<int>(engine() % 150),
                            (1600 / unit + static_cast<int>(engine() % 16)) * std::int64_t{unit}};
      CHECK_EQ(strategy_of(problem), "mma");
      TileOverrides tile;
      if (round % 4 > 0) {
        tile = {{"warps_n", among({1, 2, 4})},
                {"split_k", among({1, 2})},
                {"panel_steps", among({1, 2, 3})}};
      }
      if (index % 3 == 0) tile["tma"] = 0;
      problem.check({among({1, 3, 6, 13, 16, 29, 40})},
                    {.matmul_strategy = "mma", .matmul_tile = tile});
    }
  }
}

TEST_CASE("a warp with many sums takes its depth run by run") {
  const TileOverrides tile{
      {"n", 112}, {"blocks_n", 1}, {"warps_n", 2}, {"k", 1024}, {"split_k", 1}};
  for (const Format format : {qint2(), with_float_zero_points(qint2(32))}) {
    Problem{format, DType::F16, 100, 1152}.check({31}, {.matmul_tile = tile});
  }
  Problem{nf4(), DType::BF16, 100, 1184}.check(
      {31}, {.matmul_tile = {{"n", 128}, {"blocks_n", 1}, {"warps_n", 2}, {"k", 512}}});
}

TEST_CASE("every format is right on the fp32 cores") {
  int index = 0;
  for (const std::optional<Format>& format : every_weight_format()) {
    const int unit = format ? row_multiple(*format) : 1;
    const Problem problem{format, kFloatTypes.at(++index % 3), 37,
                          (1100 / unit + index % 8) * std::int64_t{unit}};
    problem.check({1, 3}, {.matmul_strategy = "simt"});
  }
  for (const TileOverrides& tile : {TileOverrides{{"m", 16}, {"warp_rows", 4}},
                                    {{"m", 32}, {"n", 3}},
                                    {{"m", 1}, {"warp_rows", 8}}}) {
    Problem{fp4(), DType::F32, 41, 600}.check({19}, {.matmul_tile = tile});
  }
}

TEST_CASE("what tensor cores cannot take goes there by itself") {
  for (const Problem& problem : {Problem{nf4(), DType::BF16, 37, 75},
                                 {nvfp4(), DType::F16, 10, 48},
                                 {qint2(32), DType::BF16, 9, 288},
                                 {std::nullopt, DType::F32, 9, 64}}) {
    CHECK_EQ(test::strategy_of(compile(problem.fusion()), 3), "simt");
    problem.check({3});
    problem.check({5, 19}, {.matmul_strategy = "simt"});
  }
  Fusion mixed;
  mixed.output(
      "y", matmul(mixed.input("x", DType::BF16, {3, 64}), mixed.input("w", DType::F16, {9, 64})));
  const HostTensors inputs = random_inputs(mixed);
  check_close(run_guarded(compile(mixed), inputs).at("y"), evaluate(mixed, inputs).at("y"));
}

TEST_CASE("plans for other GPUs give right results here") {
  for (const char* const arch : {"sm_103a", "sm_100a", "sm_80", "sm_120a"}) {
    Problem{nf4(), DType::BF16, 20, 1024}.check({3}, {.arch = arch});
  }
}

TEST_CASE("slices of real layers, whose K fits no tile, stay on tensor cores") {
  for (const Problem& problem :
       {Problem{qint4(64), DType::BF16, 72, 10944}, {qint4(32), DType::F16, 72, 7392}}) {
    CHECK_EQ(strategy_of(problem), "mma");
    problem.check(is_emulated() ? Extents{1} : Extents{1, 17});
  }
}

TEST_CASE("with many tokens, a K that fits no tile is padded for the tensor cores") {
  for (const Problem& problem : {Problem{nf4(), DType::BF16, 37, 75},
                                 {nested(fp4(32)), DType::BF16, 40, 136},
                                 {nvfp4(), DType::F16, 10, 48},
                                 {std::nullopt, DType::BF16, 9, 72}}) {
    const Program program = compile(problem.fusion());
    CHECK_EQ(test::strategy_of(program, 4), "simt");
    CHECK_NE(test::strategy_of(program, 70), "simt");
    problem.check({70});
  }
  check_every_element({512, 96, 4304, DType::BF16, {}, nf4(), DType::U8, 1, 0}, 70, {});
  GroupedProblem{{nf4(), DType::BF16, 24, 40}, 2}.check(90, {0, 37});
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
