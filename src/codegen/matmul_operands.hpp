// What the generators of all matmul kernels share.
#pragma once

#include "codegen/quantized.hpp"

namespace qfuse::codegen {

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
    for (const ir::NodeId id : writer_.segment().anchors()) {
      items.push_back(write(writer_.graph()[id].operands[1]));
    }
    return fmt::format("{}", fmt::join(items, ", "));
  }

  template <class Write>
  std::string declare_array(std::string_view name, Write write) const {
    return fmt::format("  const auto {} = array_of({});\n", name, for_each_weight(write));
  }

  // A box is one line of each of its rows.
  std::string weight_maps(int box_rows, int bits) const {
    return for_each_weight([&](ir::NodeId id) {
      return writer_.tensor_map({.tensor = id,
                                 .row_bytes = k * bits / 8,
                                 .rows = n,
                                 .matrices = groups,
                                 .box_rows = box_rows,
                                 .box_lines = 1});
    });
  }

  const ir::Node& matmul;
  const ir::NodeId x;
  const ir::Type& weight;
  const std::int64_t groups;
  const std::int64_t n;
  const std::int64_t k;

 private:
  KernelWriter& writer_;
};

// The members of a Config that give its tile. `more` sets fields that cannot be forced.
template <class Tile>
std::string tile_config(KernelWriter& writer, const Operands& operands, const Tile& tile,
                        std::string_view type, std::string_view more = "") {
  std::string config = fmt::format(
      "{0}  static constexpr bool kOneTokenBlock = {1};\n"
      "\n  static QFUSE_CONSTEXPR {2} tile() {{\n    {2} tile{{}};\n",
      operands.sizes(), writer.plan().most_tokens <= tile.m * operands.groups, type);
  for (const auto& field : plan::fields_of(tile)) {
    config += fmt::format("    tile.{} = {};\n", field.name, tile.*field.member);
  }
  config += more;
  for (const auto& field : plan::fields_of(tile.weights)) {
    config += fmt::format("    tile.weights.{} = {};\n", field.name, tile.weights.*field.member);
  }
  return config + "    return tile;\n  }\n";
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

}  // namespace qfuse::codegen
