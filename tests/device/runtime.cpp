// Streams, graphs, workspaces, and the checks before a launch.
#include "support/checks.hpp"
#include "support/parallel.hpp"
#include "testing/graphs.hpp"

TEST_SUITE_BEGIN("runtime");

namespace qfuse::test {
namespace {

using testing::GraphStream;

// Two kernels, with the quantized tensor in the workspace between them.
struct RoundTrip {
  RoundTrip() {
    fusion.output(
        "y", dequantize(quantize(fusion.input("x", DType::F32, {"m", 64}), nf4()), DType::F32));
  }

  void run(const Program& program, Stream stream, Workspace workspace = {}) const {
    program.run({x.named("x")}, {y.named("y")}, stream, workspace);
  }

  Fusion fusion;
  DeviceTensor x{filled(DType::F32, {2, 64}, 1)};
  DeviceTensor y{DType::F32, {2, 64}};
};

TEST_CASE_FIXTURE(RoundTrip, "a replayed graph sees new inputs, and outlives its program") {
  GraphStream stream;
  const DeviceTensor scratch(DType::U8, {1024});
  for (const Workspace workspace : {Workspace{}, Workspace{scratch.data(), 1024}}) {
    {
      const Program program = compile(fusion);
      program.prepare({{"m", 2}});
      stream.capture([&] { run(program, stream.get(), workspace); });
    }
    for (const float value : {2.0F, 3.0F}) {
      overwrite(x, filled(DType::F32, {2, 64}, value));
      stream.replay();
      CHECK_SAME(y.to_host(stream.get()), filled(DType::F32, {2, 64}, value));
    }
  }
}

TEST_CASE("a replayed graph sees new offsets, and computes its global scale anew") {
  Fusion f;
  f.output("", grouped_block_quantize(f.input("x", DType::BF16, {9, 64}), nvfp4(),
                                      f.input("offsets", DType::I32, {2})));
  const Program program = compile(f);
  program.prepare();
  const DeviceTensor x(DType::BF16, {9, 64});
  const DeviceTensor offsets(DType::I32, {2});
  std::map<std::string, DeviceTensor> results;
  Tensors outputs;
  for (const TensorSpec& spec : program.outputs()) {
    outputs.push_back(
        results.try_emplace(spec.name, spec.dtype, spec.shape).first->second.named(spec.name));
  }
  GraphStream stream;
  stream.capture([&] {
    program.run({x.named("x"), offsets.named("offsets")}, outputs, stream.get());
  });
  for (const int split : {7, 2}) {
    const HostTensors inputs{
        {"x", random_tensor(DType::BF16, {9, 64}, split, static_cast<float>(split))},
        {"offsets", ints({0, split})}};
    overwrite(x, inputs.at("x"));
    overwrite(offsets, inputs.at("offsets"));
    stream.replay();
    for (const auto& [name, expected] : evaluate(f, inputs))
      CHECK_SAME(results.at(name).to_host(stream.get()), expected);
  }

  overwrite(offsets, ints({0, 10}));
  stream.replay();
  stream.wait();
  CHECK_REFUSED(program.run({x.named("x"), offsets.named("offsets")}, outputs, stream.get()),
                "bad input offsets");
}

TEST_CASE_FIXTURE(RoundTrip, "an unprepared run during capture says what to do") {
  GraphStream stream;
  for (const char* const arch : {"", "sm_90a"}) {
    const Program program = compile(fusion, {.arch = arch});
    CHECK_REFUSED(stream.capture([&] { run(program, stream.get()); }), "stream capture",
                  "prepare({\"m\": 2})");
  }
}

TEST_CASE_FIXTURE(RoundTrip, "threads share one cold program, each on its own stream") {
  constexpr int kThreads = 16;
  const Program program = compile(fusion);
  const auto serve = [&](std::int64_t i) {
    const GraphStream stream;
    const HostTensor values = filled(DType::F32, {i + 1, 64}, static_cast<float>(i + 1));
    const DeviceTensor input(values);
    const DeviceTensor output(DType::F32, values.shape());
    for (int call = 0; call < (is_emulated() ? 3 : 1000); ++call)
      program.run({input.named("x")}, {output.named("y")}, stream.get());
    CHECK_SAME(output.to_host(stream.get()), values);
    CHECK_SAME(program.run_from_host({{"x", values}}).at("y"), values);
  };
  run_together(kThreads, serve, kThreads);
}

TEST_CASE("values that share a place in the workspace do not disturb each other") {
  Fusion f;
  const Value x = f.input("x", DType::BF16, {"m", 128});
  const Value early = dequantize(quantize(x, nested(nf4())), DType::BF16);
  Value y = x;
  for (int i = 0; i < 6; ++i)
    y = dequantize(quantize(y + early, i % 2 == 0 ? nvfp4() : nested(nf4())), DType::BF16) - x;
  f.output("y", y);
  const Sizes sizes{{"m", is_emulated() ? 3 : 30'000}};
  run_like_cpu(f, random_inputs(f, sizes), {}, sizes);
}

TEST_CASE_FIXTURE(RoundTrip, "running out of device memory says what to do, and spoils nothing") {
  CHECK_REFUSED(DeviceTensor(DType::F32, {std::int64_t{1} << 40}), "allocating",
                "free some of the GPU's memory");
  run(compile(fusion), nullptr);
  CHECK_SAME(y.to_host(), x.to_host());
}

TEST_CASE_FIXTURE(RoundTrip, "a run leaves the thread's context as it found it") {
  run(compile(fusion), nullptr);
  CHECK_SAME(y.to_host(), x.to_host());
  CUcontext current = nullptr;
  runtime::check(runtime::driver().CtxGetCurrent(&current), "reading the context");
  CHECK_EQ(current, nullptr);
}

TEST_CASE_FIXTURE(RoundTrip, "wrong tensors are refused by name, before anything is launched") {
  const Program program = compile(fusion);
  const Tensor in = x.named("x");
  const Tensor out = y.named("y");
  auto* const memory = static_cast<std::byte*>(x.data());
  const auto with_input = [&](const Tensor& tensor) { program.run({tensor}, {out}); };

  CHECK_REFUSED(program.run({}, {out}), "input 'x' is missing");
  CHECK_REFUSED(program.run({in, in}, {out}), "input 'x' is given twice");
  CHECK_REFUSED(program.run({in}, {y.named("z")}), "no output 'z'", "it has: y");
  CHECK_REFUSED(with_input({"x", memory, DType::BF16, {2, 64}}), "input 'x' is bf16[2, 64]",
                "must be f32[2, 64]");
  CHECK_REFUSED(with_input({"x", memory, DType::F32, {2, 32}}), "input 'x' is f32[2, 32]",
                "must be f32[2, 64]");
  CHECK_REFUSED(with_input({"x", memory, DType::F32, {128}}), "input 'x' has shape [128]",
                "[m, 64]");
  CHECK_REFUSED(with_input({"x", memory, DType::F32, {1, 64}}), "output 'y' is f32[2, 64]",
                "must be f32[1, 64]");
  CHECK_REFUSED(with_input({"x", memory, DType::F32, {-2, 64}}), "'m' is -2");
  for (const Extents& strides : {Extents{128, 2}, {1, 2}, {65, 1}, {-64, 1}, {64}}) {
    CHECK_REFUSED(with_input({"x", memory, DType::F32, {2, 64}, strides}), "input 'x' has strides",
                  "dense", "16 bytes");
  }
  CHECK_REFUSED(program.run({in}, {{"y", y.data(), DType::F32, {2, 64}, {128, 1}}}),
                "output 'y' has strides [128, 1]", "dense");
  CHECK_REFUSED(program.run({{"x", memory, DType::F32, {2, 64}, {128, 1}}},
                            {{"y", memory + 512, DType::F32, {2, 64}}}),
                "output 'y' overlaps 'x'");
  CHECK_REFUSED(with_input({"x", memory + 4, DType::F32, {2, 64}}), "input 'x'",
                "aligned to 16 bytes");
  CHECK_REFUSED(with_input({"x", nullptr, DType::F32, {2, 64}}), "input 'x'", "null pointer");
  CHECK_REFUSED(with_input(y.named("x")), "output 'y' overlaps 'x'");
  CHECK_REFUSED(run(program, nullptr, {memory, 16}), "the workspace has 16 bytes", "need 512");
  CHECK_REFUSED(run(program, nullptr, {memory, 512}), "the workspace overlaps 'x'");
  CHECK_REFUSED(compile(fusion, {.device = 99}), "no GPU 99");
  CHECK_SAME(y.to_host(), filled(DType::F32, {2, 64}, 0));

  with_input({"x", memory, DType::F32, {2, 64}, {64, 1}});
  CHECK_SAME(y.to_host(), x.to_host());
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
