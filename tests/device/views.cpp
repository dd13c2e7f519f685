// Slices, gathers and strided rows.
#include <limits>

#include "builtins/builtins.hpp"
#include "support/checks.hpp"

TEST_SUITE_BEGIN("views");

namespace qfuse::test {
namespace {

// Runs with "x" as the first columns of `wide`, and checks the outputs against a dense copy's.
void check_strided(const Fusion& f, const HostTensor& wide, std::int64_t columns,
                   HostTensors inputs = {}) {
  Fusion cut;
  cut.output("x", slice(cut.input("wide", wide.dtype(), shape_of(wide)), 0, columns));
  std::vector<DeviceTensor> memory;
  Tensors views;
  for (const auto& [name, tensor] : inputs)
    views.push_back(memory.emplace_back(tensor).named(name));
  inputs.merge(evaluate(cut, {{"wide", wide}}));

  // The memory ends with the last row's elements, not with its gap.
  const std::size_t gap_bytes = (wide.shape().back() - columns) * size_of(wide.dtype());
  const auto used = wide.bytes().first(wide.bytes().size() - gap_bytes);
  Extents strides(wide.shape().size(), 1);
  for (std::size_t i = strides.size() - 1; i > 0; --i)
    strides[i - 1] = strides[i] * wide.shape()[i];
  views.push_back({"x", memory.emplace_back(HostTensor(DType::U8, {std::ssize(used)}, used)).data(),
                   wide.dtype(), inputs.at("x").shape(), strides});

  const Program program = compile(f);
  const HostTensors expected = program.run_from_host(inputs);
  std::map<std::string, DeviceTensor> results;
  Tensors outputs;
  for (const auto& [name, tensor] : expected) {
    outputs.push_back(
        results.try_emplace(name, tensor.dtype(), tensor.shape()).first->second.named(name));
  }
  program.run(views, outputs);
  for (const auto& [name, tensor] : expected) CHECK_SAME(results.at(name).to_host(), tensor);
}

TEST_CASE("a slice and a gather pick the elements that they name") {
  const HostTensors inputs{{"x", floats(DType::F16, {3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9})},
                           {"rows", ints({2, 2, 0, 1})},
                           {"again", ints({3, 0})}};
  Fusion f;
  const Value picked =
      gather(slice(input_like(f, inputs, "x"), 1, 3), input_like(f, inputs, "rows"));
  f.output("picked", picked);
  f.output("twice", split(gather(picked, input_like(f, inputs, "again")), 2)[1]);
  CHECK_SAME(run_like_cpu(f, inputs),
             (HostTensors{{"picked", floats(DType::F16, {4, 2}, {8, 9, 8, 9, 2, 3, 5, 6})},
                          {"twice", floats(DType::F16, {2, 1}, {6, 9})}}));
}

TEST_CASE("gathered columns combine with slices, rows and a matmul's epilogue") {
  HostTensors inputs{{"x", floats(DType::BF16, {2, 4}, {1, 2, 3, 4, 5, 6, 7, 8})},
                     {"columns", ints({2, 0, 0})},
                     {"rows", ints({1})},
                     {"w", filled(DType::BF16, {3, 4}, 1)}};
  Fusion f;
  const Value x = input_like(f, inputs, "x");
  const Value picked = gather_columns(slice(x, 1, 4), input_like(f, inputs, "columns"));
  f.output("picked", picked);
  f.output("part", slice(gather(picked, input_like(f, inputs, "rows")), 1, 3));
  f.output("sum", matmul(x, input_like(f, inputs, "w")) + picked);
  CHECK_SAME(run_like_cpu(Fusion::from_json(f.to_json()), inputs),
             (HostTensors{{"picked", floats(DType::BF16, {2, 3}, {4, 2, 2, 8, 6, 6})},
                          {"part", floats(DType::BF16, {1, 2}, {6, 6})},
                          {"sum", floats(DType::BF16, {2, 3}, {14, 12, 12, 34, 32, 32})}}));
  inputs["columns"] = ints({2, 3, 0});
  CHECK_REFUSED(compile(f).run_from_host(inputs), "bad gather index");
  CHECK_REFUSED(evaluate(f, inputs), "bad gather index");
}

TEST_CASE(
    "SwiGLU and GeGLU of one tensor's halves are one kernel, and equal those of two tensors") {
  for (const auto& [activation, columns] : {std::pair(&silu, 96), {&gelu, 160}, {&gelu_tanh, 44}}) {
    Fusion halves;
    const std::vector<Value> parts = split(halves.input("x", DType::BF16, {37, 2 * columns}), 2);
    halves.output("gate", parts[0]);
    halves.output("up", parts[1]);
    halves.output("", quantize(activation(parts[0]) * parts[1], nf4()));
    CHECK_EQ(kernel_count(compile(halves)), 1);
    HostTensors outputs = run_guarded(compile(halves), random_inputs(halves));

    HostTensors inputs;
    for (const char* const name : {"gate", "up"}) inputs.insert(outputs.extract(name));
    CHECK_SAME(inputs.at("up"), evaluate(halves, random_inputs(halves)).at("up"));
    Fusion two;
    const Value gate = activation(input_like(two, inputs, "gate"));
    two.output("", quantize(gate * input_like(two, inputs, "up"), nf4()));
    CHECK_SAME(run_guarded(compile(two), inputs), outputs);
  }
}

Fusion permute_and_quantize() {
  Fusion f;
  const Value rows =
      gather(f.input("x", DType::BF16, {"tokens", 80}), f.input("rows", DType::I32, {"m"}));
  f.output("", grouped_block_quantize(rms_norm(rows, f.input("w", DType::BF16, {80})), nvfp4(),
                                      f.input("offsets", DType::I32, {3}), {f.constant(64)}));
  return f;
}

HostTensors routed(std::int64_t tokens, const std::vector<std::int32_t>& rows) {
  return {{"x", random_tensor(DType::BF16, {tokens, 80}, 1)},
          {"w", random_tensor(DType::BF16, {80}, 2)},
          {"rows", ints(rows)},
          {"offsets", ints(random_offsets(std::ssize(rows), 3, 1))}};
}

TEST_CASE("the permute of a mixture of experts is in the grouped quantize's kernel") {
  const Fusion f = permute_and_quantize();
  std::vector<std::int32_t> rows(300);
  for (int i = 0; i < 300; ++i) rows[i] = i * 7 % 50;
  const Sizes sizes{{"tokens", 50}, {"m", 300}};
  CHECK_EQ(kernel_count(compile(f), sizes), 1);
  run_like_cpu(f, routed(50, rows), {}, sizes, 0);
  run_like_cpu(f, routed(50, rows), {.fuse = false}, sizes, 0);
  run_like_cpu(f, routed(0, {}), {}, {{"tokens", 0}, {"m", 0}}, 0);
}

TEST_CASE("an index outside the tensor touches nothing outside it, and is an error") {
  const Fusion f = permute_and_quantize();
  const Program program = compile(f);
  for (const auto& [tokens, row] :
       {std::pair(5, 5), {5, -1}, {5, std::numeric_limits<int>::max()}, {0, 0}}) {
    const HostTensors inputs = routed(tokens, {0, row, 0});
    CHECK_REFUSED(program.run_from_host(inputs), "bad gather index");
    CHECK_REFUSED(evaluate(f, inputs), "bad gather index");
  }
}

TEST_CASE("every second row of a tensor is not read as if it were dense") {
  std::vector<float> values(256);
  for (int i = 0; i < 256; ++i) values[i] = static_cast<float>(1 + (i >> 6));
  const DeviceTensor x(floats(DType::BF16, {4, 64}, values));
  const DeviceTensor packed(DType::U8, {64});
  const DeviceTensor scales(DType::F32, {2});
  const Program program = compile(builtins::quantize(nf4(), {DType::BF16, {2, 64}}, {}));
  for (const auto& [stride, second] : {std::pair(128, 3.0F), {0, 1.0F}}) {
    program.run({{"input", x.data(), DType::BF16, {2, 64}, {stride, 1}}},
                {packed.named("packed"), scales.named("scales")});
    CHECK_SAME(scales.to_host(), floats(DType::F32, {2}, {1, second}));
  }
}

TEST_CASE("strided rows give the bytes of dense ones") {
  for (const Dim& columns : {Dim(96), Dim(75), Dim("k")}) {
    const Fusion f = [&] {
      Fusion made;
      made.output("", quantize(made.input("x", DType::BF16, {"a", "b", columns}), nf4()));
      return made;
    }();
    for (const std::int64_t k : columns.is_fixed() ? Extents{columns.constant} : Extents{96, 75}) {
      check_strided(f, random_tensor(DType::BF16, {3, 20, 104}, 1), k);
    }
  }
  check_strided(permute_and_quantize(), random_tensor(DType::BF16, {5, 88}, 1), 80, [] {
    HostTensors inputs = routed(5, {4, 0, 4, 2});
    inputs.erase("x");
    return inputs;
  }());

  Fusion layer;
  const Value x = layer.input("x", DType::F32, {3, 32});
  const Quantized w = quantize(layer.input("w", DType::BF16, {16, 32}), nf4());
  layer.output("y", matmul(cast(x, DType::BF16), w) + slice(x, 16, 32));
  check_strided(layer, random_tensor(DType::F32, {3, 36}, 1), 32,
                {{"w", random_tensor(DType::BF16, {16, 32}, 2)}});
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
