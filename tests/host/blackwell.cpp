// What can be known of sm_100 and sm_103 without one: plans, descriptors and machine code.
#include "support/blackwell.hpp"

#include "builtins/builtins.hpp"
#include "jit/nvrtc.hpp"
#include "matmul/tcgen05/descriptors.cuh"
#include "runtime/native_check.hpp"
#include "support/atomic_files.hpp"
#include "support/json.hpp"
#include "support/matmuls.hpp"
#include "support/parallel.hpp"
#include "support/shell.hpp"

TEST_SUITE_BEGIN("blackwell");

namespace qfuse::test {
namespace {

Json planned(Layer layer, int m, const CompileOptions& options) {
  return kernel_of(compile(Problem{nested(nf4()), DType::F16, layer.n, layer.k}.fusion(), options),
                   m);
}

// Such as "mma, inherited".
std::string choice(Layer layer, int m, const CompileOptions& options) {
  const Json kernel = planned(layer, m, options);
  const std::string why = kernel["why"];
  return fmt::format("{}, {}", kernel["strategy"].get<std::string>(), why.substr(0, why.find(':')));
}

Fusion block_scaled(Format format, bool is_grouped) {
  builtins::MatmulInputs inputs{{DType::BF16, {"m", 7168}}, {4096, 7168}, {}, {}, {}};
  inputs.quantizes_x = true;
  if (is_grouped) {
    inputs.weight_shape.insert(inputs.weight_shape.begin(), 64);
    inputs.input_offsets = {DType::I32, {64}};
  }
  format.layout = ScaleLayout::Swizzled;
  return builtins::matmul(format, inputs);
}

TEST_CASE("on wide layers SM103 is fused up to M = 32 and no further, and SM100 has no such rule") {
  for (const Layer layer : kB300Layers) {
    INFO(layer.n, " x ", layer.k);
    for (const int m : {1, 31, 32}) {
      CHECK_EQ(choice(layer, m, {.arch = "sm_103a"}), "mma, inherited");
      CHECK_EQ(choice(layer, m, {.arch = "sm_100a"}), "mma, modelled");
    }
    CHECK_EQ(choice(layer, 33, {.arch = "sm_103a"}), "mma-large, inherited");
    CHECK(choice(layer, 33, {.arch = "sm_100a"}).ends_with("modelled"));
    CHECK_EQ(choice(layer, 49, {.arch = "sm_103a"}), "mma-large, modelled");
  }
}

TEST_CASE("the rule begins with the first tile past three quarters of a wave") {
  for (const auto& [sms, tiles] : {std::pair(148, 111), {160, 120}, {74, 55}}) {
    const CompileOptions options{.arch = "sm_103a", .sm_count = sms};
    for (const int m : {31, 32, 33}) {
      CHECK(choice({64 * tiles, 7168}, m, options).ends_with("modelled"));
      CHECK(choice({64 * tiles + 1, 7168}, m, options).ends_with("inherited"));
    }
  }
  for (const int tiles : {148, 149, 296, 297}) {
    CHECK_EQ(choice({64 * tiles, 4096}, 32, {.arch = "sm_103a"}), "mma, inherited");
    CHECK_EQ(choice({64 * tiles, 4096}, 33, {.arch = "sm_103a"}), "mma-large, inherited");
  }
  CHECK_REFUSED(planned({64, 64}, 1, {.arch = "sm_103a", .sm_count = 0}), "0 SMs");
}

TEST_CASE("SM100's plans are pinned") {
  std::string plans;
  for (const Layer layer : kB300Layers) {
    for (const int m : {1, 31, 32, 33, 512}) {
      const Json kernel = planned(layer, m, {.arch = "sm_100a"});
      plans += fmt::format("{} x {}, M = {}: {} {}\n", layer.n, layer.k, m,
                           kernel["strategy"].get<std::string>(), kernel["tile"].dump());
    }
  }
  CHECK_EQ(plans, read_file(QFUSE_SOURCE_DIR "/tests/host/sm100_plans.txt"));
}

TEST_CASE("tcgen05 is no default, K = 96 is only SM103's, and each form gets its operands") {
  const Fusion f = block_scaled(mxfp4(), false);
  const auto forcing = [](const char* arch, TileOverrides tile = {}) {
    return CompileOptions{
        .arch = arch, .matmul_strategy = "tcgen05", .matmul_tile = std::move(tile)};
  };
  CHECK_EQ(strategy_of(compile(f, {.arch = "sm_103a"}), 4096), "mma-large");
  CHECK_EQ(kernel_of(compile(f, forcing("sm_103a")), 4096)["tile"]["mma_k"], 64);
  CHECK_EQ(kernel_of(compile(f, forcing("sm_103a", {{"mma_k", 96}})), 4096)["tile"]["mma_k"], 96);
  CHECK_REFUSED(kernel_of(compile(f, forcing("sm_100a", {{"mma_k", 96}})), 4096),
                "no tcgen05 tile");
  CHECK_REFUSED(kernel_of(compile(f, forcing("sm_90a")), 4096), "sm_100a or sm_103a");
  CHECK_EQ(planned({4096, 4096}, 4096, forcing("sm_103a"))["tile"]["mma_k"], 16);
}

TEST_CASE("descriptors have the values that CUTLASS 4.7's own types give") {
  using namespace device;
  CHECK_EQ(lines_descriptor(0), 0x4000404000010000);
  CHECK_EQ(lines_descriptor(0x8400 + 3 * kUsualMmaBytes), 0x4000404000010846);
  CHECK_EQ(continued_lines_descriptor(0x460, 0x9400), 0x4010404009400046);
  CHECK_EQ(atom_descriptor(0), 0x0000400800000000);
  CHECK_EQ(instruction_descriptor({1, 4, 16}, true, {128, 64}), 0x08200480);
  CHECK_EQ(instruction_descriptor({1, 4, 16}, true, {256, 64}), 0x08400480);
  CHECK_EQ(instruction_descriptor({1, 4, 32}, true, {128, 64}), 0x08A00480);
  CHECK_EQ(instruction_descriptor({1, 16, 0}, true, {128, 16}), 0x08200490);
  // These follow from the table of fields.
  CHECK_EQ(instruction_descriptor({1, 16, 0}, false, {16, 16}), 0x08040010);
  CHECK_EQ(instruction_descriptor({1, 8, 32}, true, {128, 32, 3}), 0x68A00030);
  CHECK_EQ(instruction_descriptor({1, 4, 16}, true, {128, 96, 2}), 0xC82004A0);
}

TEST_CASE("eight products of K = 96 begin at the documented bytes and scales") {
  using namespace device;
  std::vector<int> starts;
  for (int stage = 0; stage < 3; ++stage) {
    for (int byte = first_long_byte(stage); byte < kLineBytes; byte += 48)
      starts.push_back(byte / 16);
  }
  CHECK(starts == std::vector{0, 3, 6, 1, 4, 7, 2, 5});
  CHECK_EQ(scale_address(256, 6, 4), 2U << 30 | 260);
  CHECK_EQ(scale_address(256, 3, 8), 3U << 30 | 256);
  CHECK_EQ(scale_address(256, 9, 8), 1U << 30 | 272);
}

struct Assembly {
  std::string source;
  std::vector<std::string> instructions;
  std::string log{};
  std::string sass{};
};

std::vector<Assembly> every_blackwell_kernel(const std::string& arch) {
  std::vector<Assembly> all{{runtime::native_check_source(), {"E2M1", ".256"}}};
  const auto add = [&](const Fusion& f, std::vector<std::string> instructions,
                       const char* strategy = "", const TileOverrides& tile = {}) {
    const CompileOptions options{.arch = arch, .matmul_strategy = strategy, .matmul_tile = tile};
    if (*strategy != '\0') instructions.insert(instructions.end(), {"UTCBAR", "LDTM", "UTMALDG"});
    all.push_back({compile(f, options).generated_source({{"m", *strategy != '\0' ? 4096 : 16}}),
                   std::move(instructions)});
  };
  add(builtins::dequantize(mxfp4(), {DType::BF16, {"m", 4096}}), {"F2FP.F16.E2M1"});
  add(builtins::matmul(nvfp4(), {{DType::F16, {"m", 4096}}, {4096, 4096}, {}, {}, {}}),
      {"F2FP.F16.E2M1", "HMMA"});
  add(Problem{nf4(), DType::F16, 4096, 4096}.fusion(), {"UTCHMMA"}, "tcgen05");
  add(GroupedProblem{{{}, DType::BF16, 4096, 4096}, 8, true}.fusion(), {"UTCHMMA"}, "tcgen05");
  for (const bool is_grouped : {false, true}) {
    add(block_scaled(nvfp4(), is_grouped),
        {"UTCOMMA", "UTCCP", "F2FP.SATFINITE.E2M1", "LDG.E.ENL2.256"}, "tcgen05");
    add(block_scaled(mxfp8(), is_grouped), {"UTCQMMA", "UTCCP"}, "tcgen05");
    add(block_scaled(mxfp4(), is_grouped), {"UTCOMMA", "UTCCP"}, "tcgen05",
        {{"mma_k", arch == "sm_103a" ? 96 : 64}});
  }
  return all;
}

TEST_CASE("each kernel assembles without spills, to the intended instructions") {
  const bool can_disassemble = !std::string_view(QFUSE_NVDISASM).empty();
  if (!can_disassemble) skip("there is no nvdisasm");
  for (const char* const arch : kBlackwells) {
    std::vector<Assembly> all = every_blackwell_kernel(arch);
    run_together(all.size(), [&](std::size_t i) {
      const TemporaryFolder folder;
      const jit::Compilation result = jit::compile_with_nvrtc(all[i].source, arch);
      all[i].log = result.log;
      if (!can_disassemble) return;
      write_file(folder.path() / "cubin", result.cubin);
      run_process({QFUSE_NVDISASM, folder.path() / "cubin"}, folder.path() / "sass");
      all[i].sass = read_file(folder.path() / "sass");
    });
    for (const Assembly& each : all) {
      INFO(each.log);
      CHECK_FALSE(has(each.log, "warning"));
      CHECK_FALSE(has(each.sass, " STL"));
      for (const std::string& instruction : each.instructions) {
        CHECK_MESSAGE(has(each.sass, instruction) == can_disassemble, instruction);
      }
    }
  }
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
