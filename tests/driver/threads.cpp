// Many threads and several devices. The fake driver refuses a kernel, stream or pool of another
// device than the current one, and a binary for another architecture.
#include <latch>

#include "emulator/controls.hpp"
#include "support/checks.hpp"
#include "support/layer.hpp"
#include "support/parallel.hpp"
#include "testing/graphs.hpp"
#include "testing/process.hpp"

TEST_SUITE_BEGIN("threads");

namespace qfuse::test {
namespace {

using emulator::controls;
using runtime::Device;
using runtime::DeviceScope;

constexpr int kThreads = 16;
constexpr int kDevices = 3;

TEST_CASE(
    "threads start cold on three devices, and each architecture's kernels are compiled once") {
  const Fusion fusion = ZeroLayer::fusion();
  const std::array shared{compile(fusion, {.device = 0}), compile(fusion, {.device = 1}),
                          compile(fusion, {.arch = "sm_90a", .device = 2, .sm_count = 4})};
  const int before = controls().compiles;
  std::latch all_ready(kThreads);
  const auto serve = [&](std::size_t thread) {
    all_ready.arrive_and_wait();
    const auto device = static_cast<int>(thread % kDevices);
    const DeviceScope scope(Device::get(device));
    const ZeroLayer layer;
    const testing::GraphStream stream;
    const Program program = thread < kThreads / 2 ? shared.at(device) : compile(fusion);
    CHECK_EQ(program.device(), device);
    for (int call = 0; call < 200; ++call)
      layer.run(program, 1 + (call + thread) % 4, stream.get());
    program.check();
  };
  run_together(kThreads, serve, kThreads);
  CHECK_EQ(controls().compiles - before, 4);
}

TEST_CASE("threads ask one program for new sizes, plans and sources at once") {
  const Program program = compile(ZeroLayer::fusion());
  const auto serve = [&](std::size_t thread) {
    const ZeroLayer layer;
    for (std::int64_t m = 1 + thread % 4; m <= ZeroLayer::kMostRows; m += 37) {
      layer.run(program, m);
      CHECK_GE(program.workspace_bytes({{"m", m}}), 2 * m * ZeroLayer::kWidth);
    }
    CHECK_EQ(kernel_count(program, {{"m", 1}}), 2);
    CHECK_FALSE(program.source({{"m", 1}}).empty());
  };
  run_together(kThreads, serve, kThreads);
}

TEST_CASE("a program runs on its own device whichever is current, and only on that one's streams") {
  const Program program = compile(ZeroLayer::fusion(), {.device = 1});
  const ZeroLayer layer(1);
  const DeviceScope scope(Device::get(2));
  layer.run(program, 1);
  CHECK_EQ(Device::get().ordinal(), 2);
  const testing::GraphStream foreign;
  CHECK_REFUSED(layer.run(program, 1, foreign.get()),
                "the stream must belong to the program's GPU");
  CHECK_REFUSED(compile(ZeroLayer::fusion(), {.device = kDevices}), "no GPU 3", "shows 3");
}

TEST_CASE("the like layers of a long fusion share their kernels") {
  Fusion f;
  Value x = f.input("x", DType::F16, {4, 128});
  for (int i = 0; i < 50; ++i) {
    x = silu(matmul(x - row_max(x), f.input(fmt::format("layer{}", i), fp4(), {128, 128})));
  }
  f.output("y", x);
  const int before = controls().compiles;
  const Program program = compile(f);
  program.prepare();
  CHECK_EQ(kernel_count(program), 100);
  CHECK_LE(controls().compiles - before, 4);  // the first and the last differ
}

TEST_CASE("two conversions run at once, each with its workers") {
  const TemporaryFolder folder;
  HostTensors model;
  for (int i = 0; i < 24; ++i)
    model[fmt::format("{}.weight", i)] = random_tensor(DType::BF16, {8 + i % 2, 64}, i);
  save_safetensors(folder.path() / "floats", model);
  const auto convert = [&](std::size_t i) {
    const std::filesystem::path packed = folder.path() / fmt::to_string(i);
    CHECK_EQ(
        quantize_checkpoint(folder.path() / "floats", packed, nvfp4(), {.device = "cpu"}).converted,
        24);
    CHECK_EQ(dequantize_checkpoint(packed, packed.string() + "back", {.device = "cuda"}).converted,
             24);
  };
  run_together(2, convert, 2);
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
