#include "support/checks.hpp"
#include "support/files.hpp"

TEST_SUITE_BEGIN("fusion_file");

namespace qfuse::test {
namespace {

std::string example() { return read_file(QFUSE_SOURCE_DIR "/examples/linear.json"); }

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  REQUIRE(text.find(from) != std::string::npos);
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

Fusion every_kind_of_node() {
  Fusion f;
  const Value x = f.input("x \"é\"\n", DType::F16, {"m", 64});
  const Value offsets = f.input("offsets", DType::I32, {2});
  const Quantized w = f.input("w", nvfp4(ScaleLayout::Swizzled), {32, 64});
  f.output("y", cast(matmul(x, w, DType::F32) * 0.1, DType::BF16));
  f.output("copy", x);
  f.output("restored", dequantize(quantize(x, fp4(128)), DType::F32));
  f.output("", grouped_block_quantize(x, nvfp4(), offsets, {.output_offsets = offsets}));
  f.output("moved", preprocess_grouped_scales(f.input("s", DType::U8, {"m", 3}), offsets));
  return f;
}

Fusion every_format_and_row_op() {
  Fusion f;
  const Value offsets = f.input("offsets", DType::I32, {3});
  const Quantized experts =
      grouped_input("e", mxfp8(), {"m", 128}, offsets, {.convention = OffsetConvention::Vllm});
  const Value x = slice(gather(dequantize(experts, DType::F16), offsets), 32, 96);
  f.output("statistics", row_sum(row_mean(row_max(row_min(x)))));
  f.output("a", quantize(x, nested(nf4()), {.nested_offset = f.constant(0.5)}));
  f.output("b", quantize(x, symmetric(qint2(kWholeRow))));
  f.output("c", dequantize(f.input("w", qint4(32), {4, 64}), DType::F32));
  f.output("d", grouped_block_quantize(x, mxfp4(ScaleLayout::Linear, ScaleRule::Floor), offsets,
                                       {.convention = OffsetConvention::PyTorch}));
  return f;
}

Fusion experts_and_quantized_rows() {
  Fusion f;
  const Value ends = f.input("ends", DType::I32, {3});
  const Quantized x = f.input("x", mxfp8(ScaleLayout::Swizzled), {"m", 64});
  const Quantized w = f.input("w", nvfp4(), {3, 8, 64}, f.input("scales", DType::F32, {3}));
  f.output("y", grouped_matmul(
                    x, w, ends,
                    {f.input("bias", DType::F16, {3, 8}), DType::F16, OffsetConvention::PyTorch}));
  return f;
}

Fusion plain_weights_and_float_zero_points() {
  Fusion f;
  const Value x = f.input("x", DType::BF16, {"m", 128});
  f.output("a", matmul(x, f.input("plain", DType::BF16, {8, 128})));
  f.output("b", matmul(x, f.input("w", with_float_zero_points(qint2()), {8, 128})));
  return f;
}

TEST_CASE("a fusion survives its file") {
  for (const Fusion& f :
       {every_kind_of_node(), every_format_and_row_op(), plain_weights_and_float_zero_points()}) {
    const Fusion read = Fusion::from_json(f.to_json());
    CHECK_EQ(read.to_string(), f.to_string());
    CHECK_EQ(read.to_json(), f.to_json());
  }
}

TEST_CASE("a stored file of version 1 keeps its meaning") {
  const Fusion stored =
      Fusion::from_json(read_file(QFUSE_SOURCE_DIR "/tests/stored/fusion_v1.json"));
  CHECK_EQ(stored.to_string(), every_kind_of_node().to_string());
  const Fusion rows =
      Fusion::from_json(read_file(QFUSE_SOURCE_DIR "/tests/stored/fusion_v1_rows.json"));
  CHECK_EQ(rows.to_string(), every_format_and_row_op().to_string());
  const Fusion weights =
      Fusion::from_json(read_file(QFUSE_SOURCE_DIR "/tests/stored/fusion_v1_weights.json"));
  CHECK_EQ(weights.to_string(), plain_weights_and_float_zero_points().to_string());
  const Fusion experts =
      Fusion::from_json(read_file(QFUSE_SOURCE_DIR "/tests/stored/fusion_v1_experts.json"));
  CHECK_EQ(experts.to_string(), experts_and_quantized_rows().to_string());
}

TEST_CASE("a file written by hand takes the defaults") {
  CHECK_EQ(Fusion::from_json(example()).to_string(), R"(v0: bf16[m, 256] = input("x")
v1: bf16[128, 256] = input("weight")
v2: bf16[128] = input("bias")
v3: nf4<64, linear>[128, 256] = quantize(v1)
v4: bf16[m, 128] = matmul(v0, v3)
v5: bf16[m, 128] = add(v4, v2)
v6: bf16[m, 128] = gelu(v5)
output "y" = v6
)");
}

TEST_CASE("a byte-order mark, CRLF and whole numbers with a fraction change nothing") {
  const std::string saved =
      "\xEF\xBB\xBF" + replaced(replaced(example(), "\n", "\r\n"), "256", "256.0");
  CHECK_EQ(Fusion::from_json(saved).to_string(), Fusion::from_json(example()).to_string());
}

TEST_CASE("a wrong file is refused with the place and the cause") {
  const auto with = [](std::string_view from, std::string_view to) {
    Fusion::from_json(replaced(example(), from, to));
  };
  CHECK_REFUSED(with("\"qfuse_fusion\": 1", "\"qfuse_fusion\": 2"), "version 2", "reads version 1");
  CHECK_REFUSED(with("qfuse_fusion", "other"), "'qfuse_fusion' is missing");
  CHECK_REFUSED(with("gelu", "glue"), "nodes[6]", "unknown op 'glue'", "gelu");
  CHECK_REFUSED(with("\"format\": \"nf4\"", "\"format\": \"nf4\", \"blocks\": 32"), "nodes[3]",
                "unknown key 'blocks'");
  CHECK_REFUSED(with("\"format\": \"nf4\"", "\"format\": \"nf4\", \"format\": \"fp4\""),
                "'format' appears twice");
  CHECK_REFUSED(with("[\"x\", \"packed\"]", "[\"x\", \"later\"]"), "nodes[4]", "'later'");
  CHECK_REFUSED(with("[\"x\", \"packed\"]", "[\"x\"]"), "matmul: got 1 operands; it takes 2");
  CHECK_REFUSED(with("[\"x\", \"packed\"]", "[\"packed\", \"x\"]"), "matmul: x is nf4");
  CHECK_REFUSED(with("\"id\": \"bias\"", "\"id\": \"x\""), "the id 'x' is taken");
  CHECK_REFUSED(with("[128]", "[\"128\"]"), "nodes[2]", "write a size as a number");
  CHECK_REFUSED(with("\"nf4\"", "\"nf4\", \"nested\": 1"), "'nested' must be true or false");
  CHECK_REFUSED(with("\"nf4\"", "\"nf4\", \"convention\": \"vllm\""), "unknown key 'convention'");
  CHECK_REFUSED(with("[128]", "[12.5]"), "12.5", "whole number");
  CHECK_REFUSED(with("[128]", "[1e400]"), "not valid JSON");
  CHECK_REFUSED(Fusion::from_json(example().substr(0, 100)), "not valid JSON", "line");
  CHECK_REFUSED(Fusion::from_json(std::string(100'000, '[')), "nested");
  CHECK_REFUSED(Fusion::from_json(std::string(17 << 20, ' ')), "16 MiB");
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
