// grouped_matmul, and a layer of experts built on it.
#include "../../examples/moe_layer.hpp"
#include "formats/formats.hpp"
#include "support/matmuls.hpp"
#include "testing/graphs.hpp"

TEST_SUITE_BEGIN("matmul_grouped");

namespace qfuse::test {
namespace {

TEST_CASE("experts may be empty, take every row, or differ widely") {
  const GroupedProblem problem{{nvfp4(), DType::BF16, 70, 192}, 5, true};
  for (const CompileOptions& options :
       {CompileOptions{}, {.arch = "sm_80"}, {.matmul_strategy = "simt"}}) {
    problem.check(75, {0, 0, 33, 33, 74}, options);
    problem.check(75, {0, 0, 0, 75, 75}, options);
    problem.check(75, {0, 70, 71, 72, 75}, options);
  }
  problem.check(0, {0, 0, 0, 0, 0});
}

TEST_CASE("every format finds each expert's codes and scales") {
  int index = 0;
  for (const std::optional<Format>& format : every_weight_format()) {
    if (++index % 3 != 1 && is_emulated()) continue;
    const Problem matrix{format, index % 2 == 0 ? DType::BF16 : DType::F16, 37,
                         std::int64_t{3} * depth_unit(format)};
    GroupedProblem{matrix, 3}.check(20, {0, 9, 10});
  }
}

TEST_CASE("clusters split K or share x, also for rows that are in no group") {
  const GroupedProblem problem{
      {nvfp4(), DType::BF16, 130, 512}, 3, true, OffsetConvention::PyTorch};
  for (const CompileOptions& options :
       {CompileOptions{.matmul_tile = {{"m", 16}, {"n", 64}, {"split_k", 2}}},
        {.matmul_tile = {{"m", 16}, {"n", 64}, {"multicast", 2}}},
        {.matmul_strategy = "simt"}}) {
    problem.check(60, {17, 17, 40}, options);
  }
}

TEST_CASE("many experts, and shapes that tensor cores cannot take") {
  const int experts = is_emulated() ? 700 : 4096;
  GroupedProblem{{qint4(64), DType::BF16, 8, 64}, experts}.check(9, random_offsets(9, experts, 1));
  GroupedProblem{{nf4(), DType::F32, 9, 75}, 4, true}.check(11, {0, 2, 2, 9});
}

TEST_CASE("bad offsets are reported, and touch nothing outside the tensors") {
  const GroupedProblem problem{{nvfp4(), DType::BF16, 70, 192}, 5, true};
  for (const std::vector<std::int32_t>& offsets :
       {std::vector{0, 40, 33, 50, 60}, {0, 1, 2, 3, 1 << 30}, {-5, 1, 2, 3, 4}}) {
    const HostTensors inputs = problem.inputs(75, offsets);
    CHECK_REFUSED(run_guarded(compile(problem.fusion()), inputs, {{"m", 75}}), "offsets");
    CHECK_REFUSED(evaluate(problem.fusion(), inputs), "offsets");
  }
}

TEST_CASE("a global scale counts only if its expert has rows") {
  const GroupedProblem problem{{nvfp4(), DType::BF16, 70, 192}, 5, true};
  HostTensors inputs = problem.inputs(75, {0, 0, 33, 33, 74});
  const Program program = compile(problem.fusion());
  const HostTensors good = run_guarded(program, inputs, {{"m", 75}});
  std::vector<float> scales = inputs["scales"].to_floats();
  scales[2] = 0;
  inputs["scales"] = floats(DType::F32, {5}, scales);
  CHECK_SAME(run_guarded(program, inputs, {{"m", 75}}), good);
  check_close(good.at("y"), evaluate(problem.fusion(), inputs).at("y"));
  inputs["offsets"] = ints({0, 0, 33, 34, 74});
  CHECK_REFUSED(run_guarded(program, inputs, {{"m", 75}}), "global scale");
  CHECK_REFUSED(evaluate(problem.fusion(), inputs), "global scale");
}

TEST_CASE("x and the weights may both be quantized here, with a global scale for each expert") {
  const HostTensors inputs{{"x", random_tensor(DType::BF16, {40, 128}, 1)},
                           {"w", random_tensor(DType::BF16, {3, 20, 128}, 2)},
                           {"ends", ints({9, 30, 38})},
                           {"x_scales", floats(DType::F32, {3}, {100, 300, 77})},
                           {"w_scales", floats(DType::F32, {3}, {500, 10, 200})}};
  Fusion f;
  const auto input = [&](const char* name) { return input_like(f, inputs, name); };
  const Value ends = input("ends");
  const Quantized x = grouped_block_quantize(input("x"), nvfp4(), ends,
                                             {input("x_scales"), {}, OffsetConvention::PyTorch});
  const Quantized weight = quantize(input("w"), nvfp4(), {input("w_scales")});
  f.output("y", grouped_matmul(x, weight, ends, {.dtype = DType::F32}));
  f.output("restored", dequantize(weight, DType::F32));
  const HostTensors results = run_guarded(compile(f), inputs);
  const HostTensors expected = evaluate(Fusion::from_json(f.to_json()), inputs);
  CHECK_SAME(results.at("restored"), expected.at("restored"));
  CHECK_LE(relative_rms_error(results.at("y"), expected.at("y")), 1e-6);
}

HostTensors layer_inputs(const MoeLayer& layer, std::int64_t tokens) {
  HostTensors inputs{{"x", random_tensor(DType::BF16, {tokens, layer.width}, 1, 0.1F)},
                     {"shares", random_tensor(DType::F32, {tokens, layer.choices}, 2)},
                     {"x.global_scale", floats(DType::F32, {1}, {2000})},
                     {"hidden.global_scale", floats(DType::F32, {1}, {100})}};
  int seed = 3;
  for (const std::string name : {"gate", "up", "down"}) {
    Extents shape{layer.experts, layer.expert_width, layer.width};
    if (name == "down") std::swap(shape[1], shape[2]);
    const HostTensors given{{"w", random_tensor(DType::F32, shape, ++seed)},
                            {"scales", filled(DType::F32, {layer.experts}, 64.0F * float(seed))}};
    Fusion f;
    f.output(name, quantize(input_like(f, given, "w"), nvfp4(), {input_like(f, given, "scales")}));
    inputs.merge(evaluate(f, given));
    inputs[name + ".global_scale"] = given.at("scales");
  }
  return inputs;
}

TEST_CASE("a layer of experts agrees with the CPU, and replays with new routing") {
  constexpr std::int64_t kTokens = 12;
  const MoeLayer layer{.experts = 6, .choices = 2, .width = 192, .expert_width = 64};
  const Sizes sizes{{"tokens", kTokens}, {"rows", kTokens * layer.choices}};
  const auto routing = [&](int stride) {
    std::vector<std::int32_t> chosen(kTokens * layer.choices);
    for (int i = 0; i < std::ssize(chosen); ++i) chosen[i] = (i / 2 * stride + i % 2) % 6;
    return layer.routing(chosen);
  };
  HostTensors inputs = layer_inputs(layer, kTokens);
  inputs.merge(routing(1));
  const Uploaded uploaded(inputs);
  const DeviceTensor y(DType::BF16, {kTokens, layer.width});
  const Program program = compile(layer.fusion());
  program.prepare(sizes);
  testing::GraphStream stream;
  stream.capture([&] { program.run(uploaded.views, {y.named("y")}, stream.get()); });

  for (const int stride : {1, 0, 3}) {
    for (const auto& [name, tensor] : routing(stride)) {
      inputs[name] = tensor;
      overwrite(uploaded.memory.at(name), tensor);
    }
    stream.replay();
    stream.wait();
    program.check();
    check_close(y.to_host(), evaluate(layer.fusion(), inputs).at("y"));
  }
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
