// The fusion that each op of the benchmark stands for.
#include "builtins/builtins.hpp"
#include "experts.hpp"
#include "formats/formats.hpp"
#include "qfuse/ops.hpp"
#include "support/fail.hpp"
#include "workloads.hpp"

namespace qfuse::bench {
namespace {

// What a fused case quantizes.
Value produce(Fusion& f, const Cell& cell) {
  const auto rows = [&](const char* name) { return f.input(name, cell.dtype, {cell.m, cell.k}); };
  if (cell.op == "swiglu-halves-quantize") {
    const std::vector<Value> halves = split(f.input("x", cell.dtype, {cell.m, 2 * cell.k}), 2);
    return silu(halves[0]) * halves[1];
  }
  const Value x = rows("x");
  if (cell.op == "swiglu-quantize") return silu(x) * rows("up");
  if (cell.op == "geglu-quantize") return gelu(x) * rows("up");
  if (cell.op == "gather-quantize") return gather(x, f.input("indices", DType::I32, {cell.m}));
  if (cell.op != "rmsnorm-quantize") fail("unknown op '{}'", cell.op);
  const Value sum = x + rows("residual");
  f.output("new_residual", sum);
  return rms_norm(sum, f.input("norm_weight", cell.dtype, {cell.k}));
}

Value layer(Fusion& f, const Cell& cell) {
  const Value x = f.input("x", cell.dtype, {cell.m, cell.k});
  if (cell.op == "matmul-nvfp4-x") {
    const Quantized q =
        quantize(x, nvfp4(ScaleLayout::Swizzled), {f.input("global_scale", DType::F32, {1})});
    return matmul(q, f.input("weight", cell.format, {cell.n, cell.k}), cell.dtype);
  }
  if (!has_format(cell)) return matmul(x, f.input("weight", cell.dtype, {cell.n, cell.k}));
  const auto product = [&](const char* weight) {
    return matmul(x, f.input(weight, cell.format, {cell.n, cell.k}), DType::F32);
  };
  const Value first = product("weight");
  if (cell.op == "matmul-gated") return cast(silu(first) * product("up"), cell.dtype);
  Value y = silu(first + f.input("bias", cell.dtype, {cell.n}));
  if (cell.op == "matmul-bias-silu-residual") y = y + f.input("skip", cell.dtype, {cell.m, cell.n});
  return cast(y, cell.dtype);
}

Fusion fused_case(const Cell& cell) {
  Fusion f;
  if (is_matmul(cell)) {
    f.output("y", layer(f, cell));
    return f;
  }
  const auto offsets = [&] { return f.input("input_offsets", DType::I32, {cell.groups}); };
  if (cell.op == "group-scales") {
    const Value linear = f.input("linear", DType::U8, {cell.m, cell.k / cell.format.block});
    f.output("scales", preprocess_grouped_scales(linear, offsets()));
    return f;
  }
  if (cell.op == "grouped-dequantize") {
    f.output("output",
             dequantize(grouped_input("", cell.format, {cell.m, cell.k}, offsets()), cell.dtype));
    return f;
  }
  const Value x = produce(f, cell);
  std::optional<Value> scale;
  if (info(cell.format).has_global_scale()) scale = f.input("global_scale", DType::F32, {1});
  f.output("", cell.groups > 0 ? grouped_block_quantize(x, cell.format, offsets(), {scale})
                               : quantize(x, cell.format, {scale}));
  return f;
}

}  // namespace

Fusion fusion_of(const Cell& cell) {
  if (is_layer_of_experts(cell)) return experts_fusion(cell);
  const builtins::InputType rows{cell.dtype, {cell.m, cell.k}};
  std::optional<builtins::InputType> global_scale;
  if (info(cell.format).has_global_scale()) global_scale = {DType::F32, {1}};
  if (cell.op == "quantize") return builtins::quantize(cell.format, rows, global_scale);
  if (cell.op == "computed-scale-quantize") return builtins::quantize(cell.format, rows, {});
  if (cell.op == "dequantize") return builtins::dequantize(cell.format, rows);
  if (cell.op == "grouped-quantize") {
    return builtins::grouped_quantize(cell.format,
                                      {rows, {DType::I32, {cell.groups}}, {}, global_scale});
  }
  if (cell.op == "matmul")
    return builtins::matmul(cell.format, {rows, {cell.n, cell.k}, {}, {}, {}});
  if (cell.op == "grouped-matmul") {
    if (global_scale) global_scale->shape = {cell.groups};
    return builtins::matmul(cell.format, {rows,
                                          {cell.groups, cell.n, cell.k},
                                          {},
                                          {},
                                          global_scale,
                                          builtins::InputType{DType::I32, {cell.groups}}});
  }
  return fused_case(cell);
}

}  // namespace qfuse::bench
