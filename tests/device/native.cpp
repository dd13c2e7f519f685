// Blackwell's FP4 conversions and 256-bit accesses: on sm_100 or sm_103, and in the emulator.
#include "builtins/builtins.hpp"
#include "runtime/device.hpp"
#include "support/matmuls.hpp"
#include "support/shell.hpp"

TEST_SUITE_BEGIN("native");

namespace qfuse::test {
namespace {

constexpr std::string_view kInUse = "\"native_conversions\": true";

bool lacks_them() {
  const bool lacks = !runtime::Device::get().architecture().has_tcgen05();
  if (lacks) skip("this GPU has no FP4 conversions");
  return lacks;
}

TEST_CASE("they switch on by themselves, and give the CPU's bytes") {
  if (lacks_them()) return;
  const HostTensors inputs{{"x", golden("block_scaled").at("bf16.ragged.input")}};
  for (const Format format : {nvfp4(ScaleLayout::Swizzled), mxfp4()}) {
    Fusion f;
    const Quantized q = quantize(input_like(f, inputs, "x"), format);
    f.output("q", q);
    f.output("restored", dequantize(q, DType::F16));
    CHECK(has(compile(f).plan(), kInUse));
    CHECK_FALSE(has(compile(f, {.native_instructions = false}).plan(), kInUse));
    run_like_cpu(f, inputs, {.rowwise_tile = {{"k", 16}}});
  }
}

TEST_CASE("matmuls in f16 decode with them") {
  if (lacks_them()) return;
  const Problem problem{nvfp4(), DType::F16, 20, 256};
  CHECK(has(compile(problem.fusion()).plan({{"m", 3}}), kInUse));
  problem.check({3});
  Problem{mxfp4(), DType::F16, 20, 256}.check({9});
}

TEST_CASE_FIXTURE(Shell, "a GPU that fails the check does without them, and its verdict is kept") {
  if (!is_emulated()) return;
  const Words plan{"dump", "quantize", "--format", "mxfp4", "--emit", "plan"};
  const std::string cache = "QFUSE_CACHE_DIR=" + (folder.path() / "cache").string();
  environment = {cache, "QFUSE_EMULATED_DEFECT=1"};
  const HostTensors ties{{"input", floats(DType::F32, {1, 32}, {6, 0.25F, 1.25F, 2.5F, 5})}};
  CHECK_SAME(convert({"run", "quantize", "--format", "mxfp4"}, ties),
             evaluate(builtins::quantize(mxfp4(), {DType::F32, {1, 32}}, {}), ties));
  CHECK(has(errors, "differ from the software"));
  environment = {cache};
  CHECK_FALSE(has(succeed(plan), kInUse));
  environment = {};
  CHECK(has(succeed(plan), kInUse));
  environment = {"QFUSE_NO_NATIVE=1"};
  CHECK_FALSE(has(succeed(plan), kInUse));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
