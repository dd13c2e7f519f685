// Generates the configuration and the epilogue for the kernels in runtime_kernels/matmul/.
#include "codegen/addresses.hpp"
#include "codegen/quantized.hpp"

namespace qfuse::codegen {
namespace {

using ir::NodeId;

struct Operands {
  explicit Operands(const KernelWriter& writer)
      : x(writer.graph()[*writer.segment().anchor].operands[0]),
        weight(writer.graph()[*writer.segment().anchor].operands[1]),
        weight_type(writer.graph()[weight].type) {}

  std::string sizes() const {
    return fmt::format("  static constexpr int kN = {};\n  static constexpr int kK = {};\n",
                       weight_type.shape[0].constant, weight_type.shape[1].constant);
  }

  NodeId x;
  NodeId weight;
  const ir::Type& weight_type;
};

// Views are made here, after the kernel has waited: they may read a global scale.
std::string declare_epilogue(KernelWriter& writer) {
  const ir::Graph& graph = writer.graph();
  const plan::Segment& segment = writer.segment();
  std::string text =
      "  const auto epilogue = [&](i64 token, int column, float product) {\n"
      "    const u64 i = token * Config::kN + column;\n";
  text += "    " + writer.define_rounded(*segment.anchor, "product");
  const auto load = [&](NodeId id) {
    return fmt::format("const float v{} = {};\n", id, load_element(writer, id));
  };
  for (const NodeId id : segment.loaded) text += "    " + load(id);
  for (const NodeId id : segment.computed) {
    if (graph[id].op != ir::Op::Dequantize) {
      text += "    " + (is_view(graph[id].op) ? load(id) : writer.define_value(id));
      continue;
    }
    text += "  " + declare_view(writer, fmt::format("view{}", id), graph[id].operands[0]);
    text += "    " +
            writer.define_rounded(
                id, fmt::format("view{}[{}]", id, broadcast_index(writer, graph[id].type.shape)));
  }
  for (const NodeId id : segment.stored) {
    text +=
        fmt::format("    {}[i] = narrow<{}>(v{});\n", writer.output({id}), writer.type_of(id), id);
  }
  return text + "  };\n\n";
}

}  // namespace

KernelSource generate_matmul(KernelWriter& writer, const plan::SimtTile& tile) {
  writer.include("matmul/simt.cuh");
  const Operands operands(writer);
  const std::string x = writer.input({operands.x});
  std::string body(kPrologue);
  body += declare_view(writer, "weights", operands.weight) + "\n";
  body += declare_epilogue(writer);
  body +=
      fmt::format("  SimtMatmul<Config>::run({}, weights, {}, epilogue);\n", x, writer.row_count());
  return writer.finish(operands.sizes() + fmt::format("  static constexpr int kTokens = {};\n"
                                                      "  static constexpr int kWarps = {};\n",
                                                      tile.m, tile.n),
                       body);
}

KernelSource generate_matmul(KernelWriter& writer, const plan::MmaTile& tile) {
  writer.include("matmul/mma.cuh");
  const Operands operands(writer);
  std::string config =
      fmt::format("  using Activation = {};\n  using Format = {};\n", writer.type_of(operands.x),
                  format_type(writer, operands.weight_type));
  config += operands.sizes() + "\n  static QFUSE_CONSTEXPR MmaTile tile() {\n    MmaTile tile{};\n";
  for (const auto& field : plan::fields_of(tile)) {
    config += fmt::format("    tile.{} = {};\n", field.name, tile.*field.member);
  }
  config += "    return tile;\n  }\n";

  const std::string x = writer.input({operands.x});
  const std::string packed = writer.input({operands.weight});
  const std::string scales = writer.input({operands.weight, Part::Scales});
  std::string body = declare_epilogue(writer);
  body += fmt::format("  MmaMatmul<Config>::run({}, {}, {}, {}, epilogue);\n", x, packed, scales,
                      writer.row_count());
  return writer.finish(config, body);
}

}  // namespace qfuse::codegen
