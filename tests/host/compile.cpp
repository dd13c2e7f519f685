// Every kernel family, through the real NVRTC.
#include "jit/nvrtc.hpp"
#include "support/checks.hpp"
#include "support/families.hpp"
#include "support/json.hpp"

TEST_SUITE_BEGIN("compile");

namespace qfuse::test {
namespace {

// Tiles of 32 tokens and more use every register, and are faster with a small spill than without.
void check_no_spills(const Program& program, const std::string& log) {
  const Json plan = parse_json(program.plan());
  for (const Json& kernel : plan.at("kernels")) {
    if (kernel.at("tile").at("m").get<int>() >= 32) continue;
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
    CHECK_EQ(result.log.find("warning"), std::string::npos);
    check_no_spills(program, result.log);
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

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
