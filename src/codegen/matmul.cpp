// Generates the configuration and the operands for the kernels in runtime_kernels/matmul/.
#include "codegen/epilogue.hpp"
#include "codegen/quantized.hpp"
#include "formats/formats.hpp"

namespace qfuse::codegen {
namespace {

using ir::NodeId;

class Operands {
 public:
  explicit Operands(KernelWriter& writer)
      : x(writer.graph()[*writer.segment().anchor].operands[0]),
        weight(writer.graph()[writer.graph()[*writer.segment().anchor].operands[1]].type),
        n(weight.shape[0].constant),
        k(weight.shape[1].constant),
        writer_(writer) {}

  std::string sizes() const {
    return fmt::format("  static constexpr int kN = {};\n  static constexpr int kK = {};\n", n, k);
  }

  std::string x_and_gap() const {
    const std::string pointer = writer_.input({x});
    return fmt::format("{}, {}", pointer,
                       writer_.graph().takes_row_stride(x) ? writer_.row_gap(x) : "0");
  }

  // What `write` gives for each matrix, with commas between.
  template <class Write>
  std::string for_each_weight(Write write) const {
    std::vector<std::string> items;
    for (const NodeId matmul : writer_.segment().anchors()) {
      items.push_back(write(writer_.graph()[matmul].operands[1]));
    }
    return fmt::format("{}", fmt::join(items, ", "));
  }

  template <class Write>
  std::string declare_array(std::string_view name, Write write) const {
    return fmt::format("  const auto {} = array_of({});\n", name, for_each_weight(write));
  }

  const NodeId x;
  const ir::Type& weight;
  const std::int64_t n;
  const std::int64_t k;

 private:
  KernelWriter& writer_;
};

std::string_view decoder_of(KernelWriter& writer, const std::optional<Format>& format) {
  const auto from = [&](std::string_view header, std::string_view decoder) {
    writer.include(header);
    return decoder;
  };
  if (!format) return from("decode/floats.cuh", "FloatDecoder");
  if (info(*format).family == Family::Integer) {
    return from("decode/integers.cuh",
                format->float_zero_points ? "FloatZeroDecoder" : "IntDecoder");
  }
  if (format->kind == FormatKind::NVFP4) return from("decode/minifloats.cuh", "Nvfp4Decoder");
  if (format->kind == FormatKind::MXFP8) return from("decode/minifloats.cuh", "E4m3Decoder");
  return from("decode/table.cuh", "TableDecoder");
}

// Of these formats' weights, only three times an INT2 scale is not exact in bf16.
bool scales_weights(Format format, DType activation, int tokens) {
  const bool is_int2 = format.kind == FormatKind::INT2 && format.scale_dtype == DType::BF16 &&
                       !format.float_zero_points;
  return (format.kind == FormatKind::MXFP4 || is_int2) && activation == DType::BF16 && tokens > 16;
}

std::string mma_config(KernelWriter& writer, const Operands& operands, const plan::MmaTile& tile) {
  const std::optional<Format>& format = operands.weight.format;
  std::string decoder = fmt::format("{}<Format, Activation>", decoder_of(writer, format));
  if (format && scales_weights(*format, writer.graph()[operands.x].type.dtype, tile.m)) {
    decoder = fmt::format("ScalingWeights<{}>", decoder);
  }
  std::string config = fmt::format(
      "  using Activation = {};\n  using Format = {};\n  using Decoder = {};\n"
      "{}  static constexpr bool kSwizzled = {};\n  static constexpr bool kOneTokenBlock = {};\n"
      "\n  static QFUSE_CONSTEXPR MmaTile tile() {{\n    MmaTile tile{{}};\n",
      writer.type_of(operands.x), format ? format_type(writer, operands.weight) : "Unquantized",
      decoder, operands.sizes(), format && format->layout == ScaleLayout::Swizzled,
      writer.plan().most_tokens <= tile.m);
  for (const auto& field : plan::fields_of(tile)) {
    config += fmt::format("    tile.{} = {};\n", field.name, tile.*field.member);
  }
  for (const auto& field : plan::fields_of(tile.weights)) {
    config += fmt::format("    tile.weights.{} = {};\n", field.name, tile.weights.*field.member);
  }
  return config + "    return tile;\n  }\n";
}

std::string declare_loader(KernelWriter& writer, const Operands& operands,
                           const plan::MmaTile& tile) {
  if (tile.tma == 0) {
    const std::string x = operands.x_and_gap();
    return fmt::format("  const PieceLoader<Config> loader{{{}, {{{{{}}}}}}};\n", x,
                       operands.for_each_weight([&](NodeId id) { return writer.input({id}); }));
  }
  const std::string x = writer.tensor_map({.tensor = operands.x,
                                           .row_bytes = 2 * operands.k,
                                           .box_rows = tile.m,
                                           .box_lines = tile.activation_lines()});
  const std::string weights = operands.for_each_weight([&](NodeId id) {
    return writer.tensor_map(
        {.tensor = id,
         .row_bytes = operands.k * tile.weights.bits / 8,
         .rows = operands.n,
         .box_rows = static_cast<int>(device::ceil_div(operands.n, tile.blocks_n)),
         .box_lines = 1});
  });
  return fmt::format("  const BoxLoader<Config> loader{{{}, {{{{{}}}}}}};\n", x, weights);
}

}  // namespace

KernelSource generate_matmul(KernelWriter& writer, const plan::SimtTile& tile) {
  writer.include("matmul/simt.cuh");
  const Operands operands(writer);
  std::string body(kPrologue);
  body += operands.declare_array("matrices", [&](NodeId id) {
    if (operands.weight.format) return view_of(writer, id, "ConstantGlobalScale{}");
    return fmt::format("FloatView<{}>{{{}}}", writer.type_of(id), writer.input({id}));
  });
  body += declare_epilogue(writer);
  const std::string x = operands.x_and_gap();
  body += fmt::format("  SimtMatmul<Config>::run({}, matrices, {}, fetch, epilogue);\n", x,
                      writer.row_count());
  return writer.finish(operands.sizes() + fmt::format("  static constexpr int kTokens = {};\n"
                                                      "  static constexpr int kWarps = {};\n"
                                                      "  static constexpr int kWarpRows = {};\n",
                                                      tile.m, tile.warps(), tile.warp_rows),
                       body);
}

KernelSource generate_matmul(KernelWriter& writer, const plan::MmaTile& tile) {
  writer.include("matmul/mma.cuh");
  const Operands operands(writer);
  std::string body = declare_loader(writer, operands, tile);
  body += operands.declare_array("scales", [&](NodeId id) {
    return fmt::format("scales_of<Config::Format>({})", operands.weight.format
                                                            ? scales_and_zero_points(writer, id)
                                                            : "kNoScales, nullptr");
  });
  body += declare_epilogue(writer);
  body += fmt::format("  MmaMatmul<Config>::run(loader, scales, {}, fetch, epilogue);\n",
                      writer.row_count());
  return writer.finish(mma_config(writer, operands, tile), body);
}

}  // namespace qfuse::codegen
