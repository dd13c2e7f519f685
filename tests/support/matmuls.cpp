#include "support/matmuls.hpp"

#include "formats/formats.hpp"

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
