// Starting, forking and exiting. Each case runs in a child, so that it begins without a driver.
#include "emulator/controls.hpp"
#include "support/checks.hpp"
#include "support/children.hpp"
#include "support/layer.hpp"
#include "testing/graphs.hpp"

TEST_SUITE_BEGIN("lifetime");

namespace qfuse::test {
namespace {

using emulator::controls;

void run_layer() { ZeroLayer().run(compile(ZeroLayer::fusion()), 3); }

TEST_CASE("a process may plan and compile, and then fork; after a run, the child is told why not") {
  const Program planned = compile(ZeroLayer::fusion(), {.arch = "sm_90a"});
  planned.fill_cache({{"m", 1}}, {{"m", 1}});
  for (int child = 0; child < 2; ++child) {
    CHECK_EQ(in_child([&] { return ZeroLayer().run(planned, 1), ""; }), 0);
  }
  const auto fork_late = [] {
    run_layer();
    return in_child([] {
             return missing_from_refusal(run_layer, {"fork before the first use", "spawn"});
           }) == 0
               ? ""
               : "failed";
  };
  CHECK_EQ(in_child(fork_late), 0);
}

TEST_CASE("programs and tensors may outlive the driver, with their work in flight") {
  const auto exit_at_once = []() -> std::string {
    static std::optional<Program> program;  // made before the driver starts, so destroyed after it
    static std::optional<ZeroLayer> layer;
    layer.emplace().run(program.emplace(compile(ZeroLayer::fusion())), 7);
    std::exit(3);  // NOLINT(concurrency-mt-unsafe)
  };
  CHECK_EQ(in_child(exit_at_once), 3);
}

TEST_CASE("each lack says what to do, and a run works once it is mended") {
  const auto check_with = [](auto emulator::Controls::*member, auto lacking,
                             std::initializer_list<std::string_view> texts) {
    const auto fail_then_work = [&] {
      const auto enough = std::exchange(controls().*member, lacking);
      Fusion f = ZeroLayer::fusion();
      f.output("unique",
               f.input("z", DType::F32, {}) + static_cast<double>(getpid()));  // so no cache has it
      const HostTensors inputs = random_inputs(f, {{"m", 2}});
      std::string missing = missing_from_refusal([&] { compile(f).run_from_host(inputs); }, texts);
      controls().*member = enough;
      compile(f).run_from_host(inputs);
      return missing;
    };
    CHECK_EQ(in_child(fail_then_work), 0);
  };
  using emulator::Controls;
  check_with(&Controls::capabilities, std::vector<int>{}, {"no GPU", "CUDA_VISIBLE_DEVICES"});
  check_with(&Controls::capabilities, std::vector{75}, {"is sm_75", "needs sm_80"});
  check_with(&Controls::newest_compiled, 80,
             {"cannot compile for sm_90a", "Set QFUSE_NVRTC to a newer"});
  check_with(&Controls::driver_version, 12040,
             {"CUDA 12.4", "too new", "Upgrade the driver", "QFUSE_NVRTC"});
  check_with(&Controls::memory_bytes, 1000, {"allocating", "free some of the GPU's memory"});
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
