// The kernel for many tokens: formats, tiles and their edges.
#include <cmath>

#include "formats/formats.hpp"
#include "support/matmuls.hpp"
#include "testing/together.hpp"

TEST_SUITE_BEGIN("matmul_large");

namespace qfuse::test {
namespace {

// Only an H100 has wgmma.
bool has_wgmma() {
  return strategy_of(compile(Problem{nf4(), DType::BF16, 64, 64}.fusion()), 512) == "wgmma";
}

std::vector<TileOverrides> every_kind_of_tile() {
  const auto tile = [](int m, int n, int warpgroups, int k, TileOverrides more = {}) {
    more.insert({{"m", m}, {"n", n}, {"warpgroups", warpgroups}, {"k", k}, {"split_k", 1}});
    return more;
  };
  return {tile(8, 64, 1, 256, {{"panel_steps", 1}}),
          tile(24, 128, 2, 128, {{"split_k", 2}, {"stages", 2}}),
          tile(16, 128, 1, 64, {{"panel_steps", 2}, {"weight_stages", 2}}),
          tile(32, 64, 1, 128, {{"multicast", 2}}),
          tile(40, 64, 1, 64, {{"split_k", 3}}),
          tile(32, 256, 4, 128),
          tile(64, 128, 2, 64, {{"split_k", 2}}),
          tile(96, 256, 2, 64),
          tile(160, 192, 3, 64),
          tile(256, 128, 2, 64, {{"multicast", 2}})};
}

struct Case {
  Problem problem;
  Extents token_counts;
  CompileOptions options;
};

void check_all(const std::vector<Case>& cases) {
  run_together(cases.size(), [&](std::size_t i) {
    const Program program = compile(cases[i].problem.fusion(), cases[i].options);
    for (const std::int64_t m : cases[i].token_counts) program.prepare({{"m", m}});
  });
  for (const Case& each : cases) each.problem.check(each.token_counts, each.options);
}

// Sizes lie one unit to either side of the tile's edges.
Case at_edges(const std::optional<Format>& format, const TileOverrides& tile, int index) {
  const int m = tile.at("m");
  const std::int64_t unit = depth_unit(format);
  const std::int64_t edge = tile.at("split_k") > 1 ? 2560 : is_emulated() ? 512 : 1024;
  return {{format, index % 2 == 0 ? DType::BF16 : DType::F16, tile.at("n") + index % 4 - 1,
           edge + (index % 3 - (unit < edge ? 1 : 0)) * unit},
          is_emulated() ? Extents{m + index % 3 - 1} : Extents{m - 1, m, m + 1, 3 * m + 1},
          {.matmul_strategy = has_wgmma() ? "wgmma" : "mma-large", .matmul_tile = tile}};
}

// The emulator takes one small tile for each format, and NF4 for the large ones.
TEST_CASE("every format is right with every kind of tile") {
  constexpr std::size_t kSmallTiles = 5;
  const std::vector<TileOverrides> tiles = every_kind_of_tile();
  const std::vector<std::optional<Format>> formats = every_weight_format();
  std::vector<Case> cases;
  for (std::size_t t = 0; t < (has_wgmma() ? tiles.size() : 1); ++t) {
    for (std::size_t f = 0; f < formats.size(); ++f) {
      if (is_emulated() && (t < kSmallTiles ? f % kSmallTiles != t : f > 0)) continue;
      cases.push_back(at_edges(formats[f], tiles[t], static_cast<int>(f + 5 * t)));
    }
  }
  check_all(cases);
}

TEST_CASE("mma.sync serves every format, with and without the copy engine") {
  std::vector<Case> cases;
  int index = 0;
  for (const std::optional<Format>& format : every_weight_format()) {
    if (++index % 4 != 1 && is_emulated()) continue;
    Case each = at_edges(format, {{"m", 16}, {"n", 128}, {"split_k", 1}}, index / 2);
    each.options.matmul_strategy = "mma-large";
    if (index % 3 > 0) each.options.matmul_tile["tma"] = 0;
    cases.push_back(each);
  }
  check_all(cases);
}

TEST_CASE("plans for other GPUs give right results here") {
  for (const char* const arch : {"sm_80", "sm_89", "sm_103a"}) {
    const Problem problem{qint4(64), DType::BF16, 70, 320};
    CHECK_EQ(strategy_of(compile(problem.fusion(), {.arch = arch}), 70), "mma-large");
    problem.check(is_emulated() ? Extents{70} : Extents{70, 700}, {.arch = arch});
  }
}

TEST_CASE("thread blocks stay for patch after patch, over several bands of tokens") {
  const Problem problem{nf4(), DType::BF16, is_emulated() ? 66 : 4000, 64};
  problem.check({1100}, {.matmul_tile = {{"m", 128}, {"n", 64}, {"warpgroups", 1}}});
}

TEST_CASE("the patches of the last round are shared by slices") {
  // Some blocks get slices of two, and the last slice has no rows.
  const int patches = is_emulated() ? 4 + 2 : 132 + 80;
  const Problem problem{qint4(64), DType::BF16, 192 * patches - 70, 320};
  problem.check({7}, {.matmul_tile = {{"m", 8}, {"n", 192}, {"warpgroups", 3}, {"split_k", 1}}});
}

TEST_CASE("f16 weights keep their range as the scales grow and shrink along a row") {
  constexpr std::int64_t kRows = 16;
  constexpr std::int64_t kDepth = 1024;
  std::vector<float> weight = random_tensor(DType::F32, {kRows, kDepth}, 1).to_floats();
  for (std::int64_t i = 0; i < std::ssize(weight); ++i) {
    const std::int64_t quarter = (i % kDepth / 256 + i / kDepth) % 4;
    weight[i] = std::ldexp(weight[i], static_cast<int>(5 * quarter + 10 * (i / kDepth) - 90));
  }
  for (const Format format : {nf4(), mxfp8(), with_float_zero_points(qint4(64))}) {
    const Problem problem{format, DType::F16, kRows, kDepth};
    const HostTensors inputs = problem.inputs(random_tensor(DType::F16, {40, kDepth}, 2),
                                              floats(DType::F32, {kRows, kDepth}, weight));
    const Fusion f = problem.fusion(DType::F32);
    const CompileOptions options{
        .matmul_tile = {{"warpgroups", 1}, {"split_k", 1}, {"panel_steps", 1}}};
    std::vector<float> y =
        run_guarded(compile(f, options), inputs, {{"m", 40}}).at("y").to_floats();
    std::vector<float> expected = evaluate(f, inputs).at("y").to_floats();
    for (std::size_t i = 0; i < y.size(); ++i) {
      for (float* value : {&y[i], &expected[i]})
        *value = std::ldexp(*value, 70 - 10 * int(i % kRows));
    }
    check_close(floats(DType::F16, {40, kRows}, y), floats(DType::F16, {40, kRows}, expected));
  }
}

TEST_CASE("the weights can be dequantized first") {
  for (const Format format : {nf4(), nvfp4(ScaleLayout::Swizzled)}) {
    const Problem problem{format, DType::BF16, 72, 192};
    const CompileOptions options{.matmul_strategy = "dequantize"};
    CHECK_EQ(kernel_count(compile(problem.fusion(), options), {{"m", 50}}), 2);
    problem.check({50}, options);
  }
}

TEST_CASE("x may be quantized, by the same fusion or before it") {
  for (const Format format :
       {nvfp4(ScaleLayout::Swizzled), mxfp4(), mxfp8(ScaleLayout::Swizzled)}) {
    const Problem problem{nvfp4(), DType::BF16, 40, 192};
    const HostTensors inputs = problem.inputs(37);
    Fusion whole;
    Value rows = whole.input("x", DType::BF16, {"m", 192});
    if (format.kind == FormatKind::MXFP8) rows = rows - row_max(rows);  // a kernel of whole rows
    const Quantized x = quantize(rows, format);
    whole.output("q", x);
    whole.output("y", matmul(x, whole.input("w", nvfp4(), {40, 192}), DType::F32));
    HostTensors results = run_guarded(compile(whole), inputs, {{"m", 37}});
    // Both sides are exact in bf16.
    CHECK_LE(relative_rms_error(results["y"], evaluate(whole, inputs).at("y")), 1e-6);

    Fusion half;
    half.output("y", matmul(half.input("q", format, {"m", 192}),
                            half.input("w", nvfp4(), {40, 192}), DType::F32));
    const HostTensor y = results.extract("y").mapped();
    results.merge(problem.inputs(37));
    results.erase("x");
    CHECK_SAME(run_guarded(compile(half), results, {{"m", 37}}).at("y"), y);
    CHECK_EQ(kernel_count(compile(whole), {{"m", 37}}), format.kind == FormatKind::NVFP4 ? 4 : 2);
  }
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
