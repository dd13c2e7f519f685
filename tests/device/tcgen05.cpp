// The tcgen05 kernel: on sm_100 or sm_103, and in the emulator.
#include "runtime/device.hpp"
#include "support/matmuls.hpp"
#include "support/shell.hpp"

TEST_SUITE_BEGIN("tcgen05");

namespace qfuse::test {
namespace {

constexpr ScaleLayout kSwizzled = ScaleLayout::Swizzled;

const plan::Architecture& gpu() { return runtime::Device::get().architecture(); }

bool lacks_tcgen05() {
  if (!gpu().has_tcgen05()) skip("this GPU has no tcgen05");
  return !gpu().has_tcgen05();
}

// With two SMs, each thread block goes round its rings more than twice.
CompileOptions forcing(TileOverrides tile = {}) {
  return {.matmul_strategy = "tcgen05", .matmul_tile = std::move(tile), .sm_count = 2};
}

struct Product {
  std::optional<Format> format;  // of both operands
  int m;
  int n;
  int k;
  TileOverrides tile{};
  int groups = 0;
  int matrices = 1;

  void check(DType dtype = DType::BF16) const {
    if (tile.contains("mma_k") && !gpu().has_long_fp4_mma()) return;
    std::optional<Format> x_format = format;
    if (format && groups > 0) x_format->layout = ScaleLayout::Grouped;
    check_every_element({m, n, k, dtype, x_format, format, dtype, matrices, groups}, m,
                        forcing(tile));
  }
};

TEST_CASE("block-scaled formats, at ragged edges") {
  if (lacks_tcgen05()) return;
  Product{nvfp4(kSwizzled), 7, 700, 832, {{"stages", 3}}}.check();
  Product{nvfp4(kSwizzled), 300, 130, 320, {{"m", 256}}}.check();
  Product{mxfp4(kSwizzled), 150, 257, 576, {{"m", 128}, {"stages", 2}}}.check();
  Product{mxfp8(kSwizzled), 400, 100, 288, {{"m", 256}}}.check();
}

TEST_CASE("products of K = 96 cross from stage to stage, and leave a tail") {
  if (lacks_tcgen05()) return;
  Product{nvfp4(kSwizzled), 20, 400, 1856, {{"mma_k", 96}, {"stages", 4}}}.check();
  Product{nvfp4(kSwizzled), 300, 64, 768, {{"mma_k", 96}, {"m", 256}}}.check();
  Product{mxfp4(kSwizzled), 280, 70, 1408, {{"mma_k", 96}, {"m", 256}, {"stages", 2}}}.check();
}

TEST_CASE("16-bit floats") {
  if (lacks_tcgen05()) return;
  Product{{}, 230, 300, 160, {{"m", 96}, {"stages", 2}}}.check(DType::BF16);
  Product{{}, 270, 129, 64, {{"m", 256}}, 3}.check(DType::F16);
}

TEST_CASE("experts, and pairs of matrices") {
  if (lacks_tcgen05()) return;
  Product{mxfp8(kSwizzled), 290, 140, 160, {}, 2}.check();
  Product{mxfp4(kSwizzled), 9, 128, 832, {{"mma_k", 96}}, 7, 2}.check();
}

TEST_CASE("other weights are dequantized first, and the epilogue is fused") {
  if (lacks_tcgen05()) return;
  const Problem problem{nf4(), DType::BF16, 70, 128};
  Fusion f;
  const Value product = problem.multiply(f, f.input("x", DType::BF16, {"m", 128}), "w", DType::F32);
  f.output("y", cast(silu(product + f.input("skip", DType::BF16, {"m", 70})), DType::BF16));
  HostTensors inputs = problem.inputs(37);
  inputs["skip"] = random_tensor(DType::BF16, {37, 70}, 3);
  const Program program = compile(f, forcing());
  CHECK_EQ(kernel_count(program, {{"m", 37}}), 2);
  check_close(run_guarded(program, inputs, {{"m", 37}}).at("y"), evaluate(f, inputs).at("y"));
}

TEST_CASE("vLLM's offsets, rows in no group, and a global scale and bias for each expert") {
  if (lacks_tcgen05()) return;
  const GroupedProblem weights{{nvfp4(kSwizzled), DType::BF16, 40, 64}, 3, true};
  HostTensors inputs = weights.inputs(150, {0, 131, 131, 140});
  inputs["places"] = ints({128, 384, 384, 512});
  inputs["x_scales"] = floats(DType::F32, {3}, {100, 300, 77});
  Fusion f;
  const auto input = [&](const char* name) { return input_like(f, inputs, name); };
  const Value offsets = input("offsets");
  const Quantized x = grouped_block_quantize(
      input("x"), nvfp4(), offsets, {input("x_scales"), input("places"), OffsetConvention::Vllm});
  const Quantized w = f.input("w", nvfp4(kSwizzled), {3, 40, 64}, input("scales"));
  f.output("y", grouped_matmul(x, w, offsets, {input("bias"), DType::F32}));
  const Program program = compile(f, forcing());
  check_close(run_guarded(program, inputs).at("y"), evaluate(f, inputs).at("y"));

  inputs["places"] = ints({1 << 30, 384, 384, 512});
  CHECK_REFUSED(run_guarded(program, inputs), "output offsets");
  inputs["offsets"] = ints({0, 131, 30, 140});
  CHECK_REFUSED(run_guarded(program, inputs), "input offsets");
}

TEST_CASE_FIXTURE(Shell, "the tuner verifies it") {
  if (lacks_tcgen05()) return;
  succeed({"tune", "--case", "layer:16:128:3", "--format", "mxfp8", "--scale-layout", "swizzled",
           "--quantize-x", "--candidates", "3", "--warm-ups", "1", "--rounds", "1", "--jsonl",
           out});
  CHECK(has(read_file(out), "\"strategy\":\"tcgen05\""));
  CHECK_FALSE(has(printed, "rejected"));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
