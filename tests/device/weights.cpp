// Weights from checkpoints, their slices and stacks, and conversions on the GPU.
#include "formats/formats.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"
#include "testing/process.hpp"

TEST_SUITE_BEGIN("weights");

namespace qfuse::test {
namespace {

std::vector<Format> formats() {
  return {nested(nf4(128)), nvfp4(), mxfp8(), qint4(), symmetric(qint2(kWholeRow))};
}

Weight random_weight(Format format, const Extents& shape, std::uint32_t seed = 1) {
  const HostTensors inputs{{"w", random_tensor(DType::BF16, shape, seed)}};
  Fusion f;
  f.output("", quantize(input_like(f, inputs, "w"), format));
  return {{format, shape}, evaluate(f, inputs)};
}

// What slicing the dequantized values gives.
std::vector<float> cut(const Weight& weight, Axis axis, std::int64_t begin, std::int64_t end) {
  const std::vector<float> all = dequantize(weight, DType::F32).to_floats();
  const std::int64_t columns = weight.type.shape.back();
  std::vector<float> kept;
  for (std::int64_t i = 0; i < std::ssize(all); ++i) {
    const std::int64_t place =
        axis == Axis::K ? i % columns : i / columns % weight.type.shape.end()[-2];
    if (place >= begin && place < end) kept.push_back(all[i]);
  }
  return kept;
}

Weight act_order() {
  return Checkpoint(QFUSE_SOURCE_DIR "/tests/golden/checkpoints/autogptq").weight("ordered.weight");
}

TEST_CASE("a slice or a stack has exactly the values that it had") {
  for (const Format format : formats()) {
    INFO(describe(format));
    const std::vector experts{random_weight(format, {9, 384}, 1),
                              random_weight(format, {9, 384}, 2)};
    const Weight both = stack(experts);
    std::vector<float> expected = cut(experts[0], Axis::N, 0, 9);
    std::ranges::copy(cut(experts[1], Axis::N, 0, 9), std::back_inserter(expected));
    CHECK_EQ(cut(both, Axis::N, 0, 9), expected);
    const Weight twice = stack(std::vector(2, experts[0]), 2);
    CHECK_EQ(twice.type.shape, Extents{1, 18, 384});
    CHECK_EQ(cut(twice, Axis::N, 9, 18), cut(experts[0], Axis::N, 0, 9));
    if (format == nvfp4()) CHECK_REFUSED(stack(experts, 2), "different global scales");
    for (const Weight& weight : {experts[0], both}) {
      for (const auto& [axis, begin, end] :
           {std::tuple(Axis::N, 2, 7), {Axis::K, 128, 384}, {Axis::K, 96, 192}}) {
        CHECK_EQ(dequantize(slice(weight, axis, begin, end), DType::F32).to_floats(),
                 cut(weight, axis, begin, end));
      }
    }
    CHECK_REFUSED(slice(both, Axis::K, 8, 384), "multiples of");
    CHECK_REFUSED(slice(both, Axis::N, 3, 10), "end <= 9");
    CHECK_REFUSED(stack(std::vector{experts[0], slice(experts[1], Axis::N, 0, 8)}), "cannot stack");
  }
  CHECK_EQ(dequantize(slice(act_order(), Axis::N, 8, 24), DType::F32).to_floats(),
           cut(act_order(), Axis::N, 8, 24));
  CHECK_REFUSED(slice(act_order(), Axis::K, 0, 64), "act-order");
  CHECK_REFUSED(Weight(act_order().type, {}), "packed");
}

TEST_CASE("a matmul and dequantize undo the order of an act-order weight") {
  const Weight weight = act_order();
  HostTensors inputs = weight.named("w");
  inputs["x"] = random_tensor(DType::F16, {5, 128}, 1);
  inputs["floats"] = dequantize(weight, DType::F32);
  Fusion f;
  const Value x = input_like(f, inputs, "x");
  const Quantized w = weight_input(f, "w", weight.type);
  f.output("y", matmul(x, w));
  f.output("restored", dequantize(w, DType::F32));
  f.output("expected", matmul(x, input_like(f, inputs, "floats")));
  const HostTensors outputs = run_guarded(compile(f), inputs);
  check_close(outputs.at("y"), evaluate(f, inputs).at("expected"));
  CHECK_SAME(outputs.at("restored"), inputs["floats"]);
  CHECK_REFUSED(matmul(slice(x, 0, 64), w), "K = 128");
}

TEST_CASE("a conversion writes the same file on the GPU as on the CPU") {
  const TemporaryFolder folder;
  const auto path = [&](const std::string& name) { return folder.path() / name; };
  save_safetensors(path("in"), {{"a.weight", random_tensor(DType::BF16, {37, 256}, 1)},
                                {"b.weight", random_tensor(DType::BF16, {3, 256}, 2)}});
  for (const Format format : {nested(nf4()), nvfp4(), qint4()}) {
    for (const std::string device : {"cpu", "cuda"}) {
      CHECK(quantize_checkpoint(path("in"), path(device), format, {device})
                .device.starts_with(device));
    }
    CHECK(read_file(path("cuda")) == read_file(path("cpu")));
  }
  for (const std::string device : {"cpu", "cuda"}) {
    dequantize_checkpoint(path(device), path(device + " floats"), {device});
  }
  CHECK_SAME(load_safetensors(path("cuda floats")), load_safetensors(path("cpu floats")));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
