// Every kernel family, through the real NVRTC.
#include "../../examples/moe_layer.hpp"
#include "ir/graph.hpp"
#include "jit/nvrtc.hpp"
#include "support/checks.hpp"
#include "support/families.hpp"
#include "support/json.hpp"
#include "support/matmuls.hpp"
#include "testing/together.hpp"

TEST_SUITE_BEGIN("compile");

namespace qfuse::test {
namespace {

// On an H100, tiles of 32 tokens and more are faster with a small spill than without.
void check_no_spills(const Program& program, const std::string& log) {
  const Json plan = parse_json(program.plan());
  const bool is_blackwell = plan.at("arch").get<std::string>().starts_with("sm_10");
  for (const Json& kernel : plan.at("kernels")) {
    if (!is_blackwell && kernel.at("tile").at("m").get<int>() >= 32) continue;
    const std::size_t report =
        log.find(fmt::format("Function properties for {}\n", kernel.at("name").get<std::string>()));
    REQUIRE_NE(report, std::string::npos);
    CHECK_EQ(log.substr(log.find("stack frame", report), 33), "stack frame, 0 bytes spill stores");
  }
}

TEST_CASE("every family compiles for every architecture, without a warning") {
  const Fusion f = every_kernel_family();
  for (const std::string arch : {"sm_80", "sm_90a", "sm_100a", "sm_103a", "sm_120a"}) {
    const Program program = compile(f, {.arch = arch});
    const jit::Compilation result = jit::compile_with_nvrtc(program.generated_source(), arch);
    INFO(arch, "\n", result.log);
    CHECK(result.cubin.starts_with("\177ELF"));
    CHECK_NE(result.ptx.find(".target " + arch), std::string::npos);
    CHECK_NE(result.ptx.find("mma.sync.aligned.m16n8k16.row.col.f32.bf16"), std::string::npos);
    CHECK_NE(result.ptx.find("mma.sync.aligned.m16n8k16.row.col.f32.f16"), std::string::npos);
    CHECK_EQ(result.ptx.find("wgmma.mma_async") != std::string::npos, arch == "sm_90a");
    CHECK_EQ(result.log.find("warning"), std::string::npos);
    check_no_spills(program, result.log);
  }
}

// ptxas mentions it only as information, and the kernel then takes up to twice as long.
TEST_CASE("no wgmma kernel is serialized, or indexes an array in local memory") {
  std::vector<Fusion> fusions;
  int index = 0;
  for (const std::optional<Format>& format : every_weight_format()) {
    constexpr std::array kTokens{64, 128, 256, 1024, 200};
    const Problem problem{format, ++index % 2 == 0 ? DType::BF16 : DType::F16, 4096, 14336};
    Fusion& f = fusions.emplace_back();
    f.output("y",
             problem.multiply(f, f.input("x", problem.dtype, {kTokens.at(index % 5), 14336}), "w"));
  }
  for (const int tokens : {1, 256, 4096})
    fusions.push_back(MoeLayer{128, 8, 2048, 768}.fusion(tokens, 8 * tokens));
  std::vector<std::string> logs(fusions.size());
  run_together(fusions.size(), [&](std::size_t i) {
    const Program program = compile(fusions[i], {.arch = "sm_90a"});
    const jit::Compilation result = jit::compile_with_nvrtc(program.generated_source(), "sm_90a");
    logs[i] = result.log + (result.ptx.find(".local") != std::string::npos ? "local array" : "");
  });
  for (const std::string& log : logs) {
    INFO(log);
    CHECK_EQ(log.find("(C75"), std::string::npos);
    CHECK_EQ(log.find("local array"), std::string::npos);
  }
}

TEST_CASE("names stay text in generated source") {
  const std::string name = "*/ \"é\"\n#error \\";
  Fusion f;
  f.output(name, f.input(name, DType::F32, {name, 4}) + f.input("1st", DType::F32, {"int", 1, 1}));
  const Program program = compile(f, {.arch = "sm_80"});
  const Sizes sizes{{name, 2}, {"int", 2}};
  CHECK_EQ(program.source(sizes).find("#error"), std::string::npos);
  CHECK(program.cubin(sizes).starts_with("\177ELF"));
}

TEST_CASE("a compile error carries the log, and an unknown target names the version it needs") {
  CHECK_REFUSED(jit::compile_with_nvrtc("int broken = ;", "sm_80"), "could not compile",
                "fusion.cu(1)");
  CHECK_REFUSED(jit::compile_with_nvrtc("", "sm_999"), "sm_999", "QFUSE_NVRTC");
}

TEST_CASE("the number of a value never spells the name of a type") {
  Fusion f;
  const Value x = f.input("x", DType::BF16, {2, 64});
  const Value bias = dequantize(f.input("bias", nf4(), {64}), DType::BF16);
  const Quantized weight = f.input("w", nf4(), {64, 64});
  while (f.graph().size() < 64) f.constant(0);
  const Value product = matmul(x, weight);
  f.output("product", product);
  f.output("y", product + bias);
  CHECK(compile(f, {.arch = "sm_80"}).cubin().starts_with("\177ELF"));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
