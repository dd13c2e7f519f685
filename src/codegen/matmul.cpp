// Generates the configuration and the operands for the kernels in runtime_kernels/matmul/.
#include "codegen/decoders.hpp"
#include "codegen/epilogue.hpp"
#include "codegen/matmul_operands.hpp"
#include "codegen/wgmma.hpp"

namespace qfuse::codegen {
namespace {

using ir::NodeId;

std::string decoding_config(KernelWriter& writer, const Operands& operands) {
  const std::optional<Format>& format = operands.weight.format;
  return fmt::format(
      "  using Activation = {};\n  using Format = {};\n  using Decoder = {};\n"
      "  static constexpr bool kSwizzled = {};\n",
      writer.type_of(operands.x), format ? format_type(writer, operands.weight) : "Unquantized",
      decoder_type(writer, format, writer.graph()[operands.x].type.dtype),
      format && format->layout == ScaleLayout::Swizzled);
}

// The fields of a loader that uses cp.async.
std::string pointers(KernelWriter& writer, const Operands& operands) {
  const std::string x = operands.x_and_gap();
  return fmt::format("{}, {{{{{}}}}}", x,
                     operands.for_each_weight([&](NodeId id) { return writer.input({id}); }));
}

struct Boxes {
  int tokens;
  int activation_lines;
  int weight_rows;
  int weight_bits;
};

// The same for one that uses the copy engine.
std::string tensor_maps(KernelWriter& writer, const Operands& operands, Boxes boxes) {
  const std::string x = writer.tensor_map({.tensor = operands.x,
                                           .row_bytes = 2 * operands.k,
                                           .box_rows = boxes.tokens,
                                           .box_lines = boxes.activation_lines});
  return fmt::format("{}, {{{{{}}}}}", x,
                     operands.weight_maps(boxes.weight_rows, boxes.weight_bits));
}

std::string declare_scales(KernelWriter& writer, const Operands& operands) {
  return operands.declare_array("scales", [&](NodeId id) {
    return fmt::format("scales_of<Config::Format>({})", operands.weight.format
                                                            ? scales_and_zero_points(writer, id)
                                                            : "kNoScales, nullptr");
  });
}

}  // namespace

KernelSource generate(KernelWriter& writer, const plan::SimtTile& tile) {
  writer.include("matmul/simt.cuh");
  const Operands operands(writer);
  std::string body(kPrologue);
  body += operands.declare_array("matrices", [&](NodeId id) {
    if (operands.weight.format) return view_of(writer, id, "ConstantGlobalScale{}");
    return fmt::format("FloatView<{}>{{{}}}", writer.type_of(id), writer.input({id}));
  });
  body += declare_schedule(writer, operands, tile);
  body += declare_epilogue(writer);
  body += fmt::format("  SimtMatmul<Config>::run({}, matrices, schedule, epilogue);\n",
                      operands.x_and_gap());
  return writer.finish(operands.sizes() + config_constant("kTokens", tile.m) +
                           config_constant("kWarps", tile.warps()) +
                           config_constant("kWarpRows", tile.warp_rows),
                       body);
}

KernelSource generate(KernelWriter& writer, const plan::MmaTile& tile) {
  writer.include("matmul/mma.cuh");
  const Operands operands(writer);
  const Boxes boxes{tile.m, tile.activation_lines(),
                    static_cast<int>(device::ceil_div(operands.n, tile.blocks_n)),
                    tile.weights.bits};
  std::string body = fmt::format(
      "  const {}Loader<Config> loader{{{}}};\n", tile.tma != 0 ? "Box" : "Piece",
      tile.tma != 0 ? tensor_maps(writer, operands, boxes) : pointers(writer, operands));
  body += declare_scales(writer, operands);
  body += declare_epilogue(writer);
  body +=
      fmt::format("  MmaMatmul<Config>::run(loader, scales, {}, epilogue);\n", writer.row_count());
  return writer.finish(
      decoding_config(writer, operands) + tile_config(writer, operands, tile, "MmaTile"), body);
}

KernelSource generate(KernelWriter& writer, const plan::LargeTile& tile) {
  writer.include("matmul/large/large.cuh");
  const Operands operands(writer);
  const Boxes boxes{tile.m / tile.multicast, 1, tile.slice_rows(), tile.weights.bits};
  std::string fields =
      tile.tma != 0 ? tensor_maps(writer, operands, boxes) : pointers(writer, operands);
  if (tile.tma != 0 && !operands.matmul.offsets) {
    fields += fmt::format(", {}", writer.tensor_map({.tensor = operands.x,
                                                     .row_bytes = 2 * operands.k,
                                                     .box_rows = tile.m,
                                                     .box_lines = 1,
                                                     .is_remainder = true}));
  }
  std::string body =
      fmt::format("  const {}Feed<Config> feed{{{}}};\n", tile.tma != 0 ? "Box" : "Piece", fields);
  body += declare_scales(writer, operands);
  body += declare_schedule(writer, operands, tile);
  body += declare_epilogue(writer);
  body += "  LargeMatmul<Config>::run(feed, scales, schedule, epilogue);\n";

  std::string config = decoding_config(writer, operands) +
                       tile_config(writer, operands, tile, "LargeTile",
                                   fmt::format("    tile.wgmma = {};\n", tile.wgmma));
  config += fmt::format("\n  template <class Self>\n  using Products = {}Products<Self>;\n",
                        tile.wgmma != 0 ? "Warpgroup" : "Warp");
  if (tile.wgmma != 0) config += define_wgmma(tile.m, writer.graph()[operands.x].type.dtype);
  return writer.finish(config, body);
}

}  // namespace qfuse::codegen
