#include "support/matmuls.hpp"

#include "formats/formats.hpp"
#include "formats/offsets.hpp"
#include "support/json.hpp"
#include "testing/staging.hpp"
#include "tune/trial.hpp"

namespace qfuse::test {

Value Problem::multiply(Fusion& fusion, const Value& x, const char* name,
                        std::optional<DType> result) const {
  if (!format) return matmul(x, fusion.input(name, dtype, {n, k}), result);
  return matmul(x, fusion.input(name, *format, {n, k}), result);
}

Fusion Problem::fusion(std::optional<DType> result) const {
  Fusion f;
  f.output("y", multiply(f, f.input("x", dtype, {"m", k}), "w", result));
  return f;
}

HostTensors Problem::weight_from(const HostTensor& floats, const std::string& name) const {
  Fusion f;
  const Value source = f.input("source", floats.dtype(), {n, k});
  if (format) {
    f.output(name, quantize(source, for_source(*format, DType::BF16)));
  } else {
    f.output(name, cast(source, dtype));
  }
  return evaluate(f, {{"source", floats}});
}

HostTensors Problem::inputs(const HostTensor& x, const HostTensor& weight) const {
  HostTensors tensors = weight_from(weight);
  tensors["x"] = x;
  return tensors;
}

HostTensors Problem::inputs(std::int64_t m) const {
  return inputs(random_tensor(dtype, {m, k}, m), random_tensor(DType::F32, {n, k}, 7));
}

void Problem::check_with(const HostTensors& inputs, const CompileOptions& options) const {
  const std::int64_t m = inputs.at("x").shape()[0];
  INFO(fmt::format("{} x {}, m = {}, n = {}, k = {}, {} {} {}", name_of(dtype),
                   format ? describe(*format) : "floats", m, n, k, options.arch,
                   options.matmul_strategy, options.matmul_tile));
  check_close(run_guarded(compile(fusion(), options), inputs, {{"m", m}}).at("y"),
              evaluate(fusion(), inputs).at("y"));
}

void Problem::check(const Extents& token_counts, const CompileOptions& options) const {
  HostTensors tensors = inputs(0);
  for (const std::int64_t m : token_counts) {
    tensors["x"] = random_tensor(dtype, {m, k}, m);
    check_with(tensors, options);
  }
}

Fusion GroupedProblem::fusion() const {
  Fusion f;
  const Shape shape{experts, matrix.n, matrix.k};
  std::optional<Value> scales;
  if (matrix.format && info(*matrix.format).has_global_scale()) {
    scales = f.input("scales", DType::F32, {experts});
  }
  const Factor weight = matrix.format ? Factor(f.input("w", *matrix.format, shape, scales))
                                      : Factor(f.input("w", matrix.dtype, shape));
  GroupedMatmulOptions options{.convention = convention};
  if (has_bias) options.bias = f.input("bias", matrix.dtype, {experts, matrix.n});
  const Value x = f.input("x", matrix.dtype, {"m", matrix.k});
  const Value offsets =
      f.input("offsets", DType::I32, {experts + info(convention).extra_entries()});
  f.output("y", grouped_matmul(x, weight, offsets, options));
  return f;
}

HostTensors GroupedProblem::inputs(std::int64_t m, const std::vector<std::int32_t>& offsets) const {
  HostTensors given{{"source", random_tensor(DType::F32, {experts, matrix.n, matrix.k}, 7)}};
  Fusion f;
  const Value source = input_like(f, given, "source");
  QuantizeOptions options;
  if (matrix.format && info(*matrix.format).has_global_scale()) {
    std::vector<float> scales(experts);
    for (std::size_t i = 0; i < scales.size(); ++i)
      scales[i] = 50.0F * static_cast<float>(1 + i % 7);
    given["scales"] = floats(DType::F32, {experts}, scales);
    options.global_scale = input_like(f, given, "scales");
  }
  if (matrix.format) {
    f.output("w", quantize(source, for_source(*matrix.format, DType::BF16), options));
  } else {
    f.output("w", cast(source, matrix.dtype));
  }
  HostTensors tensors = evaluate(f, given);
  if (options.global_scale) tensors["scales"] = given["scales"];
  if (has_bias) tensors["bias"] = random_tensor(matrix.dtype, {experts, matrix.n}, 8, 10);
  tensors["x"] = random_tensor(matrix.dtype, {m, matrix.k}, m);
  tensors["offsets"] = ints(offsets);
  return tensors;
}

void GroupedProblem::check(std::int64_t m, const std::vector<std::int32_t>& offsets,
                           const CompileOptions& options) const {
  INFO(fmt::format("{}, m = {}, n = {}, k = {}, {} experts, {} {} {}",
                   matrix.format ? describe(*matrix.format) : "floats", m, matrix.n, matrix.k,
                   experts, options.arch, options.matmul_strategy, options.matmul_tile));
  const HostTensors tensors = inputs(m, offsets);
  check_close(run_guarded(compile(fusion(), options), tensors, {{"m", m}}).at("y"),
              evaluate(fusion(), tensors).at("y"));
}

void check_every_element(plan::MatmulProblem problem, std::int64_t m,
                         const CompileOptions& options) {
  problem.most_tokens = plan::kTokenClasses.at(plan::token_class(m));
  INFO(fmt::format("{}, {} {}", describe(problem), options.arch, options.matmul_tile));
  const tune::Trial trial = tune::matmul_trial(problem, m);
  const Program program = compile(trial.fusion, options);
  if (problem.k % depth_unit(problem.format) == 0) CHECK_EQ(kernel_count(program, {{"m", m}}), 1);
  for (const tune::Sample& sample : trial.samples) {
    testing::Staged staged(trial.fusion, sample.sizes, sample.patterns, {});
    CHECK_NOTHROW(sample.judge(staged.results_of(program)));
  }
}

int depth_unit(const std::optional<Format>& format) {
  return format ? std::max({32, 128 / info(*format).bits, row_multiple(*format)}) : 32;
}

Json kernel_of(const Program& program, std::int64_t m) {
  return parse_json(program.plan({{"m", m}}))["kernels"].back();
}

std::string strategy_of(const Program& program, std::int64_t m) {
  return kernel_of(program, m)["strategy"];
}

std::vector<std::optional<Format>> every_weight_format() {
  return {nf4(),
          fp4(32),
          nf4(512),
          nested(nf4()),
          nested(fp4(128)),
          nvfp4(),
          nvfp4(ScaleLayout::Swizzled),
          mxfp4(),
          mxfp4(ScaleLayout::Swizzled),
          mxfp8(),
          mxfp8(ScaleLayout::Swizzled),
          qint4(),
          for_source(qint4(32), DType::F32),
          symmetric(qint4(64)),
          for_source(with_float_zero_points(qint4(64)), DType::F16),
          qint4(kWholeRow),
          qint2(),
          qint2(32),
          with_float_zero_points(qint2(32)),
          for_source(symmetric(qint2(kWholeRow)), DType::F16),
          std::nullopt};
}

}  // namespace qfuse::test
