#include <random>
#include <set>

#include "../../examples/moe_layer.hpp"
#include "builtins/builtins.hpp"
#include "plan/architecture.hpp"
#include "support/json.hpp"
#include "support/matmuls.hpp"
#include "support/random_fusion.hpp"

TEST_SUITE_BEGIN("plan");

namespace qfuse::test {
namespace {

Json kernels_of(const Fusion& f, const CompileOptions& options, const Sizes& sizes = {}) {
  return parse_json(compile(f, options).plan(sizes)).at("kernels");
}

// Such as "silu mul quantize | matmul".
std::string ops_of(const Fusion& f) {
  std::vector<std::string> kernels;
  for (const Json& kernel : kernels_of(f, {.arch = "sm_90a"})) {
    kernels.push_back(
        fmt::format("{}", fmt::join(kernel.at("ops").get<std::vector<std::string>>(), " ")));
  }
  return fmt::format("{}", fmt::join(kernels, " | "));
}

Fusion linear(std::int64_t n, std::int64_t k, DType dtype = DType::BF16, Format format = nf4()) {
  return builtins::matmul(format, {{dtype, {"m", k}}, {n, k}, {}, {}, {}});
}

TEST_CASE("what lands in one kernel") {
  Fusion f;
  const Value x = f.input("x", DType::BF16, {4, 64});
  const Quantized w = f.input("w", nf4(), {64, 64});
  silu(x);  // never used
  SUBCASE("pointwise ops before a quantize") {
    f.output("q", quantize(silu(x) * x, nf4()));
    CHECK_EQ(ops_of(f), "silu mul quantize");
  }
  SUBCASE("a computed global scale repeats them instead of storing their result") {
    f.output("q", quantize(silu(x), nvfp4()));
    CHECK_EQ(ops_of(f), "preset_global_scale | silu nvfp4_global_scale | silu quantize");
    CHECK_EQ(compile(f, {.arch = "sm_90a"}).workspace_bytes(), 0);
  }
  SUBCASE("pointwise ops after a matmul, up to the next one") {
    f.output("y", matmul(relu(matmul(abs(x), w) + x), w) + x);
    CHECK_EQ(ops_of(f), "abs | matmul add relu | matmul add");
    CHECK_EQ(compile(f, {.arch = "sm_90a"}).workspace_bytes(), 1024);
  }
  SUBCASE("a result that is broadcast further goes through memory") {
    f.output("y", matmul(x, w) * f.input("wide", DType::BF16, {2, 1, 1}));
    CHECK_EQ(ops_of(f), "matmul | mul");
  }
  SUBCASE("nested statistics take a second kernel") {
    f.output("a", quantize(x, nested(nf4())));
    f.output("b", quantize(x, nested(nf4()), {.nested_offset = f.constant(1)}));
    CHECK_EQ(ops_of(f), "quantize | nest_scales | quantize | nest_scales");
  }
  SUBCASE("a view reads from memory, and so do views of views") {
    f.output("y", split(gather(silu(x), f.input("rows", DType::I32, {9})), 2)[1] * 2);
    CHECK_EQ(ops_of(f), "silu | slice constant mul");
  }
  SUBCASE("a reduction stays out of a matmul's epilogue") {
    const Value product = matmul(x, w);
    f.output("y", product / row_max(abs(product)));
    CHECK_EQ(ops_of(f), "matmul | abs row_max div");
  }
  SUBCASE("two matmuls of one x by weights of one type, but not three") {
    const auto product = [&](const char* name, Format format) {
      return matmul(x, f.input(name, format, w.shape()));
    };
    const Value gate = silu(product("gate", mxfp4()));
    const Value gated = gate * product("up", mxfp4());
    const Value third = product("third", mxfp4());
    f.output("y", gated + third + matmul(x, w));
    CHECK_EQ(ops_of(f), "matmul matmul | matmul | silu mul matmul add add");
  }
  SUBCASE("requantizing") {
    f.output("q", quantize(dequantize(w, DType::F32), fp4(128)));
    CHECK_EQ(ops_of(f), "dequantize quantize");
  }
}

TEST_CASE("a very long chain is cut into kernels of bounded length") {
  Fusion f;
  Value value = f.input("x", DType::BF16, {64});
  for (int i = 0; i < 1000; ++i) value = silu(value);
  f.output("y", value);
  const Json kernels = kernels_of(f, {.arch = "sm_90a"});
  CHECK_LE(kernels.size(), 20);
  for (const Json& kernel : kernels) CHECK_LE(kernel["ops"].size(), 96);
}

TEST_CASE("SM90 and SM103 have tiles of their own") {
  const Fusion quantizer = builtins::quantize(nf4(), {DType::BF16, {4096, 4096}}, {});
  CHECK_NE(kernels_of(quantizer, {.arch = "sm_90a"})[0]["tile"],
           kernels_of(quantizer, {.arch = "sm_103a"})[0]["tile"]);
  for (const auto& [arch, sms] : {std::pair("sm_90", 132), {"sm_103a", 148}}) {
    const Json kernel = kernels_of(linear(8192, 8192), {.arch = arch}, {{"m", 16}})[0];
    CHECK_EQ(kernel["strategy"], "mma");
    CHECK_EQ(kernel["blocks"].get<int>() % sms, 0);
  }
}

TEST_CASE("every seeded problem gets a tile that covers it and fits the GPU") {
  std::mt19937 engine(1);
  const std::vector<std::optional<Format>> formats = every_weight_format();
  for (const char* const arch :
       {"sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_103a", "sm_120a"}) {
    for (int i = 0; i < 200; ++i) {
      const auto below = [&](int bits) {
        return 1 + static_cast<std::int64_t>(engine() % (1U << (1 + engine() % bits)));
      };
      const std::int64_t n = below(18);
      const std::int64_t k = below(10);
      const std::int64_t m = below(12);
      const std::optional<Format> format = formats[engine() % formats.size()];
      const int unit = format && format->kind != FormatKind::NF4 ? 128 : 32;
      const Problem problem{format, DType::F16, n, k * unit};
      INFO(fmt::format("{}: m = {}, n = {}, k = {}", arch, m, n, problem.k));
      Fusion f;
      const Value x = f.input("x", DType::F16, {m, problem.k});
      const Value first = problem.multiply(f, x, "w");
      f.output("y", i % 2 == 0 ? first : first * problem.multiply(f, x, "up"));
      const Json kernel = kernels_of(f, {.arch = arch})[0];
      const Json& tile = kernel["tile"];
      if (kernel["strategy"] == "mma") {
        CHECK_GE(tile["blocks_n"].get<int>() * tile["n"].get<int>(), n);
        CHECK_LE(tile["blocks_n"].get<int>(), n);
      } else {
        CHECK_EQ(kernel["strategy"], arch == std::string("sm_90a") ? "wgmma" : "mma-large");
      }
      CHECK_LE(kernel["shared_bytes"].get<int>(),
               plan::architecture_named(arch).shared_bytes_each(1));
    }
  }
}

TEST_CASE("all M of a size class share one kernel") {
  const Program program = compile(linear(4096, 4096), {.arch = "sm_90a"});
  CHECK_EQ(program.source({{"m", 9}}), program.source({{"m", 16}}));
  CHECK_NE(program.source({{"m", 16}}), program.source({{"m", 17}}));
  CHECK_EQ(program.source({{"m", 97}}), program.source({{"m", 128}}));
  std::set<std::string> kernels;
  for (std::int64_t m = 1; m < 10'000'000; m += 1 + m / 16) {
    kernels.insert(program.generated_source({{"m", m}}));
  }
  CHECK_LE(kernels.size(), 28);
}

TEST_CASE("many tokens go to wgmma on an H100, and to mma.sync elsewhere") {
  const auto strategy = [](const CompileOptions& options, int m) {
    return strategy_of(compile(linear(8192, 8192), options), m);
  };
  CHECK_EQ(strategy({.arch = "sm_90a"}, 32), "mma");
  CHECK_EQ(strategy({.arch = "sm_90a"}, 64), "wgmma");
  CHECK_EQ(strategy_of(compile(linear(24576, 6144), {.arch = "sm_90a"}), 32), "wgmma");
  CHECK_EQ(strategy({.arch = "sm_103a"}, 512), "mma-large");
  CHECK_EQ(strategy({.arch = "sm_90a", .matmul_tile = {{"warps_k", 4}}}, 512), "mma");
  CHECK_EQ(strategy({.arch = "sm_90a", .matmul_tile = {{"m", 128}}}, 512), "wgmma");
  CHECK_REFUSED(strategy({.arch = "sm_100a", .matmul_strategy = "wgmma"}, 64), "sm_90a");
  CHECK_REFUSED(strategy({.arch = "sm_90a", .matmul_tile = {{"m", 264}}}, 64), "no wgmma tile");
}

TEST_CASE("every seeded grouped problem is one kernel that fits the GPU") {
  std::mt19937 engine(2);
  const std::vector<std::optional<Format>> formats = every_weight_format();
  for (const char* const arch : {"sm_80", "sm_86", "sm_90a", "sm_103a"}) {
    for (int i = 0; i < 100; ++i) {
      const std::optional<Format> format = formats[engine() % formats.size()];
      const auto power = [&](int bits) { return std::int64_t{1} << engine() % (bits + 1); };
      const Problem matrix{format, DType::BF16, 3 * power(12), power(5) * depth_unit(format)};
      const GroupedProblem problem{matrix, power(12)};
      const Json kernels = kernels_of(problem.fusion(), {.arch = arch}, {{"m", power(18)}});
      CHECK_EQ(kernels.size(), 1);
      CHECK_LE(kernels[0]["shared_bytes"].get<int>() + 8 * problem.experts,
               plan::architecture_named(arch).shared_bytes_each(1));
    }
  }
  const Fusion f = GroupedProblem{{nf4(), DType::BF16, 64, 64}, 4}.fusion();
  CHECK_REFUSED(kernels_of(f, {.arch = "sm_90a", .matmul_strategy = "mma"}, {{"m", 4}}), "groups");
  CHECK_REFUSED(kernels_of(f, {.arch = "sm_90a"}, {{"m", (1 << 30) + 1}}), "2^30");
}

TEST_CASE("a layer of experts is five kernels") {
  const Json kernels = kernels_of(MoeLayer{128, 8, 2048, 768}.fusion(16, 128), {.arch = "sm_90a"});
  std::vector<std::string> strategies;
  for (const Json& kernel : kernels) strategies.push_back(kernel["strategy"]);
  CHECK(strategies == std::vector<std::string>{"rowwise", "wgmma", "rowwise", "wgmma", "rowwise"});
}

TEST_CASE("the plan says why tensor cores are not used") {
  const Json kernel = kernels_of(linear(8, 75), {.arch = "sm_90a"}, {{"m", 1}})[0];
  CHECK_EQ(kernel["strategy"], "simt");
  CHECK_NE(kernel["why"].get<std::string>().find("multiple of 32"), std::string::npos);
}

TEST_CASE("grids stay in range past 2^31 elements") {
  const Fusion f = builtins::quantize(nf4(), {DType::BF16, {128, 4096, 4097}}, {});
  const Json kernel =
      kernels_of(f, {.arch = "sm_90a", .rowwise_tile = {{"m", 2}, {"k", 16}, {"warps", 4}}})[0];
  CHECK_EQ(kernel["blocks"], 128 * 4097);
  CHECK_REFUSED(kernels_of(linear(1, 64), {.arch = "sm_90a"}, {{"m", 1LL << 31}}), "matmul",
                "2^31 - 1");
  const Fusion tall =
      builtins::quantize(nvfp4(ScaleLayout::Swizzled), {DType::BF16, {1LL << 31, 16}}, {});
  CHECK_REFUSED(kernels_of(tall, {.arch = "sm_90a"}), "quantize", "2^30 rows");
}

TEST_CASE("K is padded by default only where rounding the weights is harmless") {
  const auto strategy = [](Format format, DType dtype, CompileOptions options = {}) {
    options.arch = "sm_90a";
    const Fusion f = builtins::matmul(format, {{dtype, {512, 4304}}, {1152, 4304}, {}, {}, {}});
    return kernels_of(f, options).back()["strategy"];
  };
  CHECK_EQ(strategy(nf4(), DType::BF16), "wgmma");
  CHECK_EQ(strategy(nvfp4(), DType::F16), "wgmma");
  CHECK_EQ(strategy(nf4(), DType::F16), "simt");
  CHECK_EQ(strategy(nf4(128), DType::BF16), "simt");
  CHECK_EQ(strategy(nf4(), DType::F16, {.matmul_strategy = "dequantize"}), "wgmma");
  CHECK_EQ(strategy(nf4(), DType::BF16, {.matmul_tile = {{"warp_rows", 2}}}), "simt");
}

TEST_CASE("a forced choice is taken, or refused with the reason") {
  const auto forcing = [](CompileOptions options, DType dtype = DType::BF16) {
    options.arch = "sm_80";
    return kernels_of(linear(4096, 4096, dtype), options, {{"m", 1}})[0];
  };
  CHECK_EQ(forcing({.matmul_tile = {{"stages", 5}}})["tile"]["stages"], 5);
  CHECK_EQ(forcing({.matmul_strategy = "simt"})["strategy"], "simt");
  CHECK_REFUSED(forcing({.matmul_tile = {{"split_k", 2}}}), "no mma tile", "sm_80", "split_k");
  CHECK_REFUSED(forcing({.matmul_tile = {{"depth", 2}}}), "unknown tile field 'depth'", "stages");
  CHECK_REFUSED(forcing({.matmul_strategy = "mma"}, DType::F32), "cannot be forced", "f32");
  CHECK_REFUSED(forcing({.matmul_strategy = "fast"}), "'fast'",
                "simt, mma, mma-large, wgmma, tcgen05, dequantize");
  const Fusion f = builtins::quantize(nf4(4096), {DType::BF16, {4096}}, {});
  CHECK_REFUSED(kernels_of(f, {.arch = "sm_80", .rowwise_tile = {{"warps", 1}}}), "warps = 1",
                "whole block");
  const Fusion large = builtins::quantize(nf4(4096), {DType::BF16, {4096, 4096}}, {});
  CHECK_EQ(kernels_of(large, {.arch = "sm_80", .rowwise_tile = {{"k", 8}}})[0]["tile"]["warps"],
           16);
  Fusion norm;
  norm.output("y", row_sum(norm.input("x", DType::BF16, {8192, 3840})));
  for (const TileOverrides& tile : {TileOverrides{{"warps", 1}}, {{"m", 1}}}) {
    CHECK_NOTHROW(kernels_of(norm, {.arch = "sm_80", .rowwise_tile = tile}));
  }
  const Fusion two_bits = builtins::quantize(qint2(), {DType::BF16, {4, 128}}, {});
  CHECK_REFUSED(kernels_of(two_bits, {.arch = "sm_80", .rowwise_tile = {{"k", 8}}}),
                "k (16 to 32)");
}

TEST_CASE("every seeded row length gets a tile, with every kind of quantize after its norm") {
  std::mt19937 engine(2);
  const std::array formats{nf4(32), fp4(4096), nvfp4(), mxfp8(), qint2(32), qint4(kWholeRow)};
  for (int i = 0; i < 600; ++i) {
    const Format format = formats.at(i % formats.size());
    const int columns =
        std::max(format.block, 16) * static_cast<int>(1 + engine() % (1U << engine() % 13));
    const DType dtype = kFloatTypes.at(engine() % 3);
    Fusion f;
    const Value x = f.input("x", dtype, {"m", columns});
    const Value normed = rms_norm(x, f.input("w", dtype, {columns}));
    if (engine() % 2 == 0) f.output("normed", normed);
    f.output("q", quantize(normed, format));
    for (const int m : {1, 1 << 15}) {
      INFO(name_of(format.kind), " ", m, " x ", columns);
      for (const Json& kernel :
           kernels_of(f, {.arch = i % 4 < 2 ? "sm_90a" : "sm_103a"}, {{"m", m}})) {
        CHECK_LE(kernel["threads"].get<int>(), 1024);
      }
    }
  }
}

TEST_CASE("a long fusion reuses its workspace, which still serves all smaller sizes") {
  const auto workspace_of = [](int layers, std::int64_t k, std::int64_t m) {
    Fusion f;
    Value x = f.input("x", DType::BF16, {"m", k});
    const Quantized weight = f.input("w", nf4(), {k, k});
    for (int i = 0; i < layers; ++i) x = matmul(x, weight);
    f.output("y", x);
    return compile(f, {.arch = "sm_90a"}).workspace_bytes({{"m", m}});
  };
  CHECK_EQ(workspace_of(1000, 128, 8), 2 * 8 * 128 * 2);
  for (std::int64_t m = 1; m < 70; ++m)
    CHECK_LE(workspace_of(4, 72, m), workspace_of(4, 72, m + 1));
}

TEST_CASE("every seeded random fusion that could be built has a plan and a source on every GPU") {
  constexpr std::array kArchitectures{"sm_80",   "sm_86",   "sm_89",  "sm_90a",
                                      "sm_100a", "sm_103a", "sm_120a"};
  int refused_ops = 0;
  for (std::uint32_t seed = 0; seed < 10'000; ++seed) {
    const RandomFusion random = random_fusion(seed);
    refused_ops += random.refused_ops;
    INFO("seed ", seed);
    const CompileOptions options{.arch = kArchitectures.at(seed % kArchitectures.size())};
    REQUIRE_NOTHROW(compile(random.fusion, options).generated_source(random.sizes));
  }
  CHECK_GT(refused_ops, 0);
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
