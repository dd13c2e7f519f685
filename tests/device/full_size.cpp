// Sizes at which kernels really overlap and indices get large. Too slow for the emulator.
#include "builtins/builtins.hpp"
#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "support/matmuls.hpp"
#include "support/shell.hpp"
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

TEST_CASE("every format is right at the sizes of real layers, odd ones too") {
  for (const std::optional<Format>& format : every_weight_format()) {
    const int unit = format ? row_multiple(*format) : 1;
    Problem{format, DType::BF16, 4100, 4544 % unit == 0 ? 4544 : 11008}.check({1, 16});
  }
  Problem{mxfp4(), DType::F16, 50257, 2880}.check({2});
}

TEST_CASE(
    "a split matmul has the same bits in 1,000 runs, on two streams at once, and in replays") {
  const Problem problem{qint4(), DType::BF16, 512, 8192};
  const HostTensors inputs = problem.inputs(16);
  const Program program = compile(problem.fusion(DType::F32), {.matmul_tile = {{"split_k", 4}}});
  const HostTensor expected = program.run_from_host(inputs).at("y");
  const Uploaded uploaded(inputs);

  std::array<testing::GraphStream, 2> streams;
  for (const bool replayed : {false, true}) {
    std::vector<DeviceTensor> results;
    results.reserve(1000);
    for (int i = 0; i < 1000; ++i) results.emplace_back(DType::F32, Extents{16, 512});
    const auto enqueue = [&](int first, int step) {
      for (int i = first; i < 1000; i += step)
        program.run(uploaded.views, {results[i].named("y")}, streams.at(i % 2).get());
    };
    if (replayed) {
      for (int i = 0; i < 2; ++i) streams.at(i).capture([&] { enqueue(i, 2); });
      for (int i = 0; i < 6; ++i) streams.at(i % 2).replay();
    } else {
      enqueue(0, 1);
    }
    for (int i = 0; i < 1000; ++i)
      CHECK_SAME(results[i].to_host(streams.at(i % 2).get()), expected);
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

CUdeviceptr address_of_end(const Tensor& tensor, std::size_t bytes) {
  return address_of(tensor.data) + byte_count(tensor.dtype, tensor.shape) - bytes;
}

// As much of a tensor's end as `like` holds.
HostTensor end_of(const Tensor& tensor, HostTensor like) {
  const runtime::DeviceScope scope(runtime::Device::get());
  const std::size_t bytes = like.bytes().size();
  runtime::check(
      runtime::driver().MemcpyDtoH(like.bytes().data(), address_of_end(tensor, bytes), bytes),
      "copying");
  return like;
}

// Quantizes zeros that end in `last`, and checks the end of each output against `last` alone.
void check_end_of_huge(Format format, std::int64_t leading, const HostTensor& last) {
  Shape shape = shape_of(last);
  shape[0] = "m";
  Fusion f;
  const Quantized q = quantize(f.input("input", DType::BF16, shape), format);
  f.output("", q);
  f.output("restored", dequantize(q, DType::BF16));
  const Program program = compile(f);
  const runtime::DeviceScope scope(runtime::Device::get());

  const DeviceTensor input(DType::BF16, program.inputs({{"m", leading}})[0].shape);
  runtime::check(
      runtime::driver().MemcpyHtoD(address_of_end(input.named("input"), last.bytes().size()),
                                   last.bytes().data(), last.bytes().size()),
      "copying");
  std::vector<DeviceTensor> memory;
  Tensors outputs;
  for (const TensorSpec& spec : program.outputs({{"m", leading}})) {
    outputs.push_back(memory.emplace_back(spec.dtype, spec.shape).named(spec.name));
  }
  program.run({input.named("input")}, outputs);

  const HostTensors expected = evaluate(f, {{"input", last}});
  for (const Tensor& output : outputs) {
    CHECK_SAME(end_of(output, expected.at(output.name)), expected.at(output.name));
  }
}

TEST_CASE("the end of more than 2^31 elements is that end quantized alone") {
  check_end_of_huge(nf4(), (std::int64_t{1} << 31) + 64, random_tensor(DType::BF16, {64}, 1));
  for (const Format format : {nvfp4(ScaleLayout::Swizzled), mxfp8(), qint2(), qint4(kWholeRow)}) {
    INFO(name_of(format.kind));
    check_end_of_huge(format, 299'776, random_tensor(DType::BF16, {128, 7168}, 1));
  }
}

TEST_CASE("the last of more than 2^31 products are those of the last tokens alone") {
  constexpr std::int64_t kTokens = 70'000;
  const Problem problem{nf4(), DType::BF16, 32'770, 64};
  const GroupedProblem grouped{problem, 2};
  for (const bool is_grouped : {false, true}) {
    HostTensors inputs = is_grouped ? grouped.inputs(4, {0, 0}) : problem.inputs(4);
    const Fusion f = is_grouped ? grouped.fusion() : problem.fusion();
    const HostTensor expected = evaluate(f, inputs).at("y");
    HostTensor x(DType::BF16, {kTokens, problem.k});
    std::ranges::copy(inputs["x"].bytes(), x.bytes().last(inputs["x"].bytes().size()).begin());
    inputs["x"] = x;
    if (is_grouped) inputs["offsets"] = ints({0, 777});
    const Uploaded uploaded(inputs);
    const DeviceTensor y(DType::BF16, {kTokens, problem.n});
    compile(f).run(uploaded.views, {y.named("y")});
    check_close(end_of(y.named("y"), expected), expected);
  }
}

TEST_CASE("many tokens are right at the sizes of real layers, and repeat their bits") {
  for (const auto& [problem, m] : {std::pair(Problem{nf4(), DType::BF16, 2880, 2880}, 2100),
                                   {{nvfp4(), DType::F16, 1024, 4096}, 64},
                                   {{qint4(), DType::BF16, 11008, 1024}, 200}}) {
    const HostTensors inputs = problem.inputs(m);
    problem.check_with(inputs);
    const Program program = compile(problem.fusion());
    const HostTensors first = program.run_from_host(inputs);
    for (int i = 0; i < 20; ++i) CHECK_SAME(program.run_from_host(inputs), first);
  }
  // Long products, and nothing between the loads and wgmma that could hide an overwritten operand.
  for (const std::optional<Format>& format : every_weight_format()) {
    Problem{format, DType::BF16, 256, 4096}.check(
        {256}, {.matmul_tile = {{"m", 128}, {"n", 128}, {"warpgroups", 2}, {"split_k", 1}}});
  }
  const GroupedProblem grouped{{qint4(), DType::BF16, 768, 1024}, 64, true};
  for (const int m : {40, 1000, 9000}) grouped.check(m, random_offsets(m, 64, 1));
}

TEST_CASE("the large tiles give the CPU's bytes, for every family of formats") {
  const HostTensors inputs{{"x", random_tensor(DType::BF16, {2051, 5120}, 1)},
                           {"w", random_tensor(DType::BF16, {5120}, 2)}};
  for (const Format format :
       {nf4(4096), mxfp4(ScaleLayout::Swizzled), mxfp8(), qint4(), symmetric(qint2(kWholeRow))}) {
    INFO(name_of(format.kind));
    Fusion f;
    const Value x = input_like(f, inputs, "x");
    const Quantized q = quantize(x, format);
    f.output("q", q);
    f.output(
        "normed",
        quantize(rms_norm(dequantize(q, DType::BF16) + x, input_like(f, inputs, "w")), format));
    for (const char* const arch : {"", "sm_103a"}) run_like_cpu(f, inputs, {.arch = arch});
  }
}

TEST_CASE("the nested offset of many tiles is the CPU's") {
  const Fusion f = builtins::quantize(nested(nf4(32)), {DType::BF16, {40'000'001}}, {});
  const HostTensors inputs = random_inputs(f);
  const HostTensors expected = evaluate(f, inputs);
  const HostTensors first = run_guarded(compile(f), inputs);
  for (const char* const part : {"packed", "nested_offset", "nested_scales"}) {
    CHECK_SAME(first.at(part), expected.at(part));
  }
  CHECK_SAME(run_guarded(compile(f, {.rowwise_tile = {{"m", 1}, {"k", 8}, {"warps", 1}}}), inputs),
             first);
}

TEST_CASE_FIXTURE(Shell, "two processes split K to the same bits") {
  const HostTensors inputs{{"x", random_tensor(DType::BF16, {16, 8192}, 1)},
                           {"weight", random_tensor(DType::BF16, {512, 8192}, 2)}};
  const Words command{"run",      "matmul", "--format",      "int4",
                      "--device", "cuda",   "--matmul-tile", "split_k=4"};
  const HostTensors first = convert(command, inputs);
  CHECK_SAME(convert(command, inputs), first);
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
