// Generates the configuration and the operands for the kernels in runtime_kernels/matmul/.
#include "codegen/decoders.hpp"
#include "codegen/epilogue.hpp"
#include "codegen/quantized.hpp"
#include "codegen/wgmma.hpp"

namespace qfuse::codegen {
namespace {

using ir::NodeId;

class Operands {
 public:
  explicit Operands(KernelWriter& writer)
      : matmul(writer.graph()[*writer.segment().anchor]),
        x(matmul.operands[0]),
        weight(writer.graph()[matmul.operands[1]].type),
        groups(writer.graph().group_count(matmul)),
        n(matmul.type.shape.back().constant),
        k(weight.shape.back().constant),
        writer_(writer) {}

  std::string sizes() const {
    return config_constant("kThreads", threads_of(writer_.plan().tile)) +
           config_constant("kGroups", groups) + config_constant("kN", n) + config_constant("kK", k);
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
    for (const NodeId id : writer_.segment().anchors()) {
      items.push_back(write(writer_.graph()[id].operands[1]));
    }
    return fmt::format("{}", fmt::join(items, ", "));
  }

  template <class Write>
  std::string declare_array(std::string_view name, Write write) const {
    return fmt::format("  const auto {} = array_of({});\n", name, for_each_weight(write));
  }

  const ir::Node& matmul;
  const NodeId x;
  const ir::Type& weight;
  const std::int64_t groups;
  const std::int64_t n;
  const std::int64_t k;

 private:
  KernelWriter& writer_;
};

template <class Tile>
std::string tensor_core_config(KernelWriter& writer, const Operands& operands, const Tile& tile) {
  constexpr bool kIsLarge = std::is_same_v<Tile, plan::LargeTile>;
  const std::optional<Format>& format = operands.weight.format;
  const DType activation = writer.graph()[operands.x].type.dtype;
  std::string config = fmt::format(
      "  using Activation = {0};\n  using Format = {1};\n  using Decoder = {2};\n"
      "{3}  static constexpr bool kSwizzled = {4};\n  static constexpr bool kOneTokenBlock = {5};\n"
      "\n  static QFUSE_CONSTEXPR {6} tile() {{\n    {6} tile{{}};\n",
      writer.type_of(operands.x), format ? format_type(writer, operands.weight) : "Unquantized",
      decoder_type(writer, format, activation), operands.sizes(),
      format && format->layout == ScaleLayout::Swizzled,
      writer.plan().most_tokens <= tile.m * operands.groups, kIsLarge ? "LargeTile" : "MmaTile");
  for (const auto& field : plan::fields_of(tile)) {
    config += fmt::format("    tile.{} = {};\n", field.name, tile.*field.member);
  }
  if constexpr (kIsLarge) config += fmt::format("    tile.wgmma = {};\n", tile.wgmma);
  for (const auto& field : plan::fields_of(tile.weights)) {
    config += fmt::format("    tile.weights.{} = {};\n", field.name, tile.weights.*field.member);
  }
  return config + "    return tile;\n  }\n";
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
  const std::string weights = operands.for_each_weight([&](NodeId id) {
    return writer.tensor_map({.tensor = id,
                              .row_bytes = operands.k * boxes.weight_bits / 8,
                              .rows = operands.n,
                              .matrices = operands.groups,
                              .box_rows = boxes.weight_rows,
                              .box_lines = 1});
  });
  return fmt::format("{}, {{{{{}}}}}", x, weights);
}

std::string declare_scales(KernelWriter& writer, const Operands& operands) {
  return operands.declare_array("scales", [&](NodeId id) {
    return fmt::format("scales_of<Config::Format>({})", operands.weight.format
                                                            ? scales_and_zero_points(writer, id)
                                                            : "kNoScales, nullptr");
  });
}

template <class Tile>
std::string declare_schedule(KernelWriter& writer, const Operands& operands, const Tile& tile) {
  const int row_blocks = tile.row_blocks(static_cast<int>(operands.n));
  const std::string tokens = writer.row_count();
  if (!operands.matmul.offsets) {
    return fmt::format("  const DenseSchedule<{}, {}> schedule{{{}}};\n", tile.m, row_blocks,
                       tokens);
  }
  const std::string offsets = writer.input({*operands.matmul.offsets});
  return fmt::format(
      "  using Groups = {};\n  const GroupedSchedule<{}, {}, Groups> schedule{{{}, i32({}), "
      "{}}};\n",
      groups_type(writer.graph(), operands.matmul, tile.m), tile.m, row_blocks, offsets, tokens,
      writer.faults());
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
  return writer.finish(tensor_core_config(writer, operands, tile), body);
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

  std::string config = tensor_core_config(writer, operands, tile);
  config += fmt::format("\n  template <class Self>\n  using Products = {}Products<Self>;\n",
                        tile.wgmma != 0 ? "Warpgroup" : "Warp");
  if (tile.wgmma != 0) config += define_wgmma(tile.m, writer.graph()[operands.x].type.dtype);
  return writer.finish(config, body);
}

}  // namespace qfuse::codegen
