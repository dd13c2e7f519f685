#include "codegen/helpers.hpp"

namespace qfuse::codegen {
namespace {

std::string nested_offset(KernelWriter& writer, ir::NodeId id, int summed_elements) {
  const std::optional<ir::NodeId> given = writer.graph()[id].nested_offset;
  if (!given) {
    writer.include("rowwise/scale_sums.cuh");
    const std::string sums = writer.input({id, Part::TileSums});
    return fmt::format("mean_of_scales<Config::kThreads>({}, ceil_div({}, {}), count)", sums,
                       writer.element_count(), summed_elements);
  }
  const ir::Node& node = writer.graph()[*given];
  if (node.op == ir::Op::Constant) return float_literal(node.constant);
  return fmt::format("widen(*{})", writer.input({*given}));
}

std::string nest_body(KernelWriter& writer, ir::NodeId id, int summed_elements) {
  writer.include("rowwise/nest.cuh");
  const std::string offset = nested_offset(writer, id, summed_elements);
  const std::array parts{writer.output({id, Part::Scales}), writer.output({id, Part::NestedScales}),
                         writer.output({id, Part::NestedOffset}),
                         writer.output({id, Part::NestedMap})};
  return fmt::format(
      "  const i64 count = ceil_div({}, {});\n  const NestedOutput output{{{}}};\n"
      "  run_nest<Config>({}, count, output, [&] {{\n    return {};\n  }});\n",
      writer.element_count(), block_size(writer.graph()[id].type), fmt::join(parts, ", "),
      writer.output({id, Part::PlainScales}), offset);
}

}  // namespace

std::string helper_body(KernelWriter& writer, const plan::RowwiseTile& tile) {
  const ir::NodeId id = writer.segment().anchor.value();
  if (writer.segment().helper == plan::Helper::PresetGlobalScale) {
    writer.include("rowwise/global_scale_finder.cuh");
    return fmt::format("{}  preset_global_scale({});\n", kPrologue, writer.output({id}));
  }
  return nest_body(writer, id, tile.summed_elements);
}

}  // namespace qfuse::codegen
