// Every kernel family, through the real NVRTC.
#include "jit/nvrtc.hpp"
#include "support/checks.hpp"
#include "support/families.hpp"

TEST_SUITE_BEGIN("compile");

namespace qfuse::test {
namespace {

TEST_CASE("every family compiles for every architecture, with no warning and no spill") {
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
    std::size_t clean = 0;
    for (std::size_t at = 0;
         (at = result.log.find(" 0 bytes spill stores", at + 1)) != std::string::npos;)
      ++clean;
    CHECK_EQ(clean, kernel_count(program));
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
