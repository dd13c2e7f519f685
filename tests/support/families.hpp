#pragma once

#include "qfuse/qfuse.hpp"

namespace qfuse::test {

// One fusion whose kernels use every skeleton, sink, format and scale layout, at real sizes.
inline Fusion every_kernel_family() {
  Fusion f;
  const Value x = f.input("x", DType::BF16, {8192, 5120});
  const Value offsets = f.input("offsets", DType::I32, {128});
  const Value scale = f.input("scale", DType::F32, {1});
  f.output("nf4", quantize(x, nf4()));
  f.output("fp4", quantize(f.input("wide", DType::F32, {4096, 4097}), fp4(4096)));
  f.output("swizzled",
           quantize(f.input("half", DType::F16, {4096, 4112}), nvfp4(ScaleLayout::Swizzled)));
  f.output("grouped", grouped_block_quantize(silu(x) * f.input("up", DType::BF16, {8192, 5120}),
                                             nvfp4(), offsets, {scale}));
  f.output("moved", preprocess_grouped_scales(f.input("scales", DType::U8, {8192, 320}), offsets));

  const Value routed = gather(split(f.input("both", DType::BF16, {4096, 10240}), 2)[1],
                              f.input("rows", DType::I32, {8192}));
  const Quantized experts = grouped_block_quantize(
      rms_norm(routed, f.input("norm", DType::BF16, {5120})), mxfp8(), offsets);
  const Quantized twice = quantize(dequantize(experts, DType::BF16), nested(nf4()));
  f.output("unnested", dequantize(twice, DType::F16));
  const Quantized by_row = quantize(x, qint4(kWholeRow));
  f.output("int2", quantize(dequantize(by_row, DType::F32), symmetric(qint2())));
  f.output("mxfp4", quantize(x, mxfp4()));

  const Quantized weight = f.input("w", nf4(), {8192, 8192});
  const Quantized narrow = f.input("narrow", fp4(32), {512, 4128});
  f.output("restored", dequantize(weight, DType::BF16));
  f.output("one", matmul(f.input("token", DType::BF16, {1, 8192}), weight));
  f.output("few", gelu(matmul(f.input("tokens", DType::BF16, {16, 8192}), weight) +
                       f.input("bias", DType::BF16, {8192})));
  f.output("many", matmul(f.input("prompt", DType::F16, {512, 8192}), weight));
  f.output("split", matmul(f.input("halves", DType::F16, {16, 4128}), narrow));
  const Value hidden = f.input("hidden", DType::BF16, {32, 4096});
  const auto layer = [&](const char* name, Format format) {
    return matmul(hidden, f.input(name, format, {11008, 4096}));
  };
  f.output("gated", silu(layer("gate", nvfp4())) * layer("up_weight", nvfp4()));
  f.output("formats", layer("a", nested(nf4())) + layer("b", mxfp8(ScaleLayout::Swizzled)) +
                          layer("c", with_float_zero_points(qint2(32))));
  f.output("int4",
           matmul(f.input("odd", DType::F16, {8, 11008}), f.input("d", qint4(), {4096, 11008})));
  f.output("plain", matmul(hidden, f.input("e", DType::BF16, {1024, 4096})));
  const Quantized stack = f.input("stack", nvfp4(), {128, 1536, 5120});
  f.output("experts",
           grouped_matmul(experts, stack, offsets, {f.input("biases", DType::BF16, {128, 1536})}));
  f.output("simt", matmul(f.input("floats", DType::F32, {4, 4128}), narrow));
  return f;
}

}  // namespace qfuse::test
