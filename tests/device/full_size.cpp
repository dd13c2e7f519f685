// Sizes at which kernels really overlap and indices get large. Too slow for the emulator.
#include "builtins/builtins.hpp"
#include "support/checks.hpp"
#include "testing/graphs.hpp"

TEST_SUITE_BEGIN("full_size");

namespace qfuse::test {
namespace {

using runtime::address_of;

TEST_CASE("the plans for real layers are right, the H100's and the B300's") {
  for (const auto& [n, k] :
       {std::pair(4096, 4096), {7168, 7168}, {11008, 4096}, {50257, 768}, {2880, 2880}}) {
    const Fusion f =
        builtins::matmul(nf4(), {{DType::BF16, {"m", k}}, {n, k}, DType::BF16, {}, {}});
    HostTensors inputs{{"weight", random_tensor(DType::BF16, {n, k}, 1)}};
    for (const int m : {1, 16, 33}) {
      inputs["x"] = random_tensor(DType::BF16, {m, k}, 2);
      const HostTensor expected = evaluate(f, inputs).at("y");
      for (const char* const arch : {"", "sm_103a"}) {
        check_close(run_guarded(compile(f, {.arch = arch}), inputs, {{"m", m}}).at("y"), expected);
      }
    }
  }
}

TEST_CASE("the large tiles of the grouped quantize are right, the H100's and the B300's") {
  constexpr int kRows = 70'001;
  const Fusion f = builtins::grouped_quantize(
      nvfp4(), {{DType::BF16, {kRows, 208}}, {DType::I32, {128}}, {}, {}});
  const HostTensors inputs{{"input", random_tensor(DType::BF16, {kRows, 208}, 1)},
                           {"input_offsets", ints(random_offsets(kRows, 128, 1))}};
  const HostTensors expected = evaluate(f, inputs);
  for (const char* const arch : {"", "sm_103a"})
    CHECK_SAME(run_guarded(compile(f, {.arch = arch}), inputs, {}, 0), expected);
}

TEST_CASE("a matmul sees the weights that the kernel before it wrote, and repeats its bits") {
  const Fusion f =
      builtins::matmul(nf4(), {{DType::BF16, {16, 4096}}, {2048, 4096}, DType::BF16, {}, {}});
  const Program program = compile(f);
  const auto workspace_bytes = static_cast<std::int64_t>(program.workspace_bytes());
  const DeviceTensor workspace(DType::U8, {workspace_bytes});
  const DeviceTensor x(random_tensor(DType::BF16, {16, 4096}, 1));
  std::vector<DeviceTensor> weights;
  std::vector<HostTensor> expected;
  for (const int seed : {2, 3}) {
    const HostTensors inputs{{"x", x.to_host()},
                             {"weight", random_tensor(DType::BF16, {2048, 4096}, seed)}};
    weights.emplace_back(inputs.at("weight"));
    expected.push_back(compile(f, {.dependent_launch = false}).run_from_host(inputs).at("y"));
  }
  std::vector<DeviceTensor> results;
  results.reserve(100);
  for (int i = 0; i < 100; ++i) results.emplace_back(DType::BF16, Extents{16, 2048});

  program.prepare();
  testing::GraphStream stream;
  stream.capture([&] {
    for (int i = 0; i < 100; ++i) {
      program.run({x.named("x"), weights[i % 2].named("weight")}, {results[i].named("y")},
                  stream.get(), {workspace.data(), program.workspace_bytes()});
    }
  });
  stream.replay();
  for (int i = 0; i < 100; ++i) CHECK_SAME(results[i].to_host(stream.get()), expected[i % 2]);
}

TEST_CASE("the last block of more than 2^31 elements is that block quantized alone") {
  constexpr std::int64_t kCount = (std::int64_t{1} << 31) + 64;
  const Fusion f = builtins::quantize(nf4(), {DType::BF16, {"n"}}, {});
  const HostTensor last = random_tensor(DType::BF16, {64}, 1);
  const DeviceTensor input(DType::BF16, {kCount});
  const DeviceTensor packed(DType::U8, {kCount / 2});
  const DeviceTensor scales(DType::F32, {kCount / 64});
  const runtime::DeviceScope scope(runtime::Device::get());
  const runtime::Driver& api = runtime::driver();
  runtime::check(
      api.MemcpyHtoD(address_of(input.data()) + 2 * (kCount - 64), last.bytes().data(), 128),
      "copying");

  compile(f).run({input.named("input")}, {packed.named("packed"), scales.named("scales")});

  HostTensors tail{{"packed", HostTensor(DType::U8, {32})},
                   {"scales", HostTensor(DType::F32, {1})}};
  runtime::check(api.MemcpyDtoH(tail["packed"].bytes().data(),
                                address_of(packed.data()) + kCount / 2 - 32, 32),
                 "copying");
  runtime::check(
      api.MemcpyDtoH(tail["scales"].bytes().data(), address_of(scales.data()) + kCount / 16 - 4, 4),
      "copying");
  CHECK_SAME(tail, evaluate(f, {{"input", last}}));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
