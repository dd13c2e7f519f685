#include "codegen/quantized.hpp"

#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "formats/offsets.hpp"
#include "layout/swizzle.cuh"

namespace qfuse::codegen {
namespace {

std::string scaling_type(KernelWriter& writer, Format format) {
  const std::string_view code = info(format).device_code;
  switch (info(format).family) {
    case Family::Absmax:
      writer.include("formats/absmax.cuh");
      return fmt::format("AbsmaxScaling<{}>", code);
    case Family::Nvfp4: writer.include("formats/nvfp4.cuh"); return "Nvfp4Scaling";
    case Family::Mx:
      writer.include("formats/mx.cuh");
      return fmt::format("MxScaling<{}, /*RoundUp=*/{}>", code,
                         format.scale_rule == ScaleRule::RoundUp);
    case Family::Integer: break;
  }
  writer.include("formats/integers.cuh");
  const std::string_view scale = info(format.scale_dtype.value()).device_type;
  if (format.float_zero_points) return fmt::format("FloatZeroScaling<{}, {}>", code, scale);
  return fmt::format("IntScaling<{}, {}, /*HasZeroPoint=*/{}>", code, scale,
                     has_zero_points(format));
}

std::string stored_scales(KernelWriter& writer, ir::NodeId id) {
  if (!writer.graph()[id].type.format->nested) return writer.input({id, Part::Scales});
  writer.include("rowwise/nested_scales.cuh");
  const std::array parts{writer.input({id, Part::Scales}), writer.input({id, Part::NestedScales}),
                         writer.input({id, Part::NestedOffset}),
                         writer.input({id, Part::NestedMap})};
  return fmt::format("NestedScales{{{}}}", fmt::join(parts, ", "));
}

}  // namespace

std::string format_type(KernelWriter& writer, const ir::Type& quantized) {
  const Format format = *quantized.format;
  return fmt::format("Blocked<{}, {}>", scaling_type(writer, format), block_size(quantized));
}

std::string global_scales(KernelWriter& writer, const ir::Node& quantized) {
  if (!quantized.global_scale) return "ConstantGlobalScale{}";
  const ir::Node& scale = writer.graph()[*quantized.global_scale];
  if (scale.op == ir::Op::Constant) {
    return fmt::format("ConstantGlobalScale{{{}}}", float_literal(scale.constant));
  }
  const std::string pointer = writer.input({*quantized.global_scale});
  return fmt::format("StoredGlobalScales</*PerGroup=*/{}>{{{}, {}}}",
                     writer.graph().has_many_global_scales(quantized), pointer, writer.faults());
}

std::string scale_layout(KernelWriter& writer, const ir::Node& node) {
  if (node.type.format->layout == ScaleLayout::Linear) {
    if (!writer.graph().has_many_global_scales(node)) return "LinearScales{}";
    return fmt::format("StackedScales<{}>{{}}", ir::Graph::matrix_blocks(node));
  }
  const std::int64_t columns = writer.graph().scale_columns(node);
  if (node.offsets) return fmt::format("SwizzledScales<{}, Groups>{{}}", columns);
  if (const Shape& shape = node.type.shape; shape.size() == 3) {
    return fmt::format("SwizzledScales<{}, EqualGroups<{}, {}>>{{}}", columns, shape[0].constant,
                       shape[1].constant);
  }
  return fmt::format("SwizzledScales<{}, OneGroup>{{{{i32({})}}}}", columns,
                     writer.extent(node.type.shape[0]));
}

std::string groups_type(const ir::Graph& graph, const ir::Node& node, int padding) {
  const ConventionInfo& convention = info(node.convention);
  return fmt::format(
      "ExpertGroups<{}, Config::kThreads, /*ListsFirst=*/{}, /*ListsLast=*/{}, /*Padding=*/{}>",
      graph.group_count(node), convention.lists_first, convention.lists_last, padding);
}

std::string declare_groups(KernelWriter& writer) {
  const ir::Graph& graph = writer.graph();
  const ir::Node& node = graph[writer.segment().grouped.value()];
  const std::array arguments{writer.input({*node.offsets}),
                             node.output_offsets ? writer.input({*node.output_offsets}) : "nullptr",
                             fmt::format("i32({})", writer.extent(graph.unpadded_shape(node)[0])),
                             writer.faults()};
  return fmt::format(
      "  using Groups = {};\n"
      "  const auto load_groups = [&] {{\n    return Groups::load({});\n  }};\n",
      groups_type(graph, node, device::kAtomRows), fmt::join(arguments, ", "));
}

std::string scales_and_zero_points(KernelWriter& writer, ir::NodeId quantized) {
  const std::string scales = stored_scales(writer, quantized);
  const bool exist = has_zero_points(*writer.graph()[quantized].type.format);
  return fmt::format("{}, {}", scales,
                     exist ? writer.input({quantized, Part::ZeroPoints}) : "nullptr");
}

std::string view_of(KernelWriter& writer, ir::NodeId quantized, std::string global_scales) {
  writer.include("rowwise/quantized_view.cuh");
  const ir::Node& node = writer.graph()[quantized];
  const std::array arguments{writer.input({quantized}), scales_and_zero_points(writer, quantized),
                             scale_layout(writer, node), std::move(global_scales)};
  return fmt::format("view_as<{}>(\n      {})", format_type(writer, node.type),
                     fmt::join(arguments, ", "));
}

std::string declare_view(KernelWriter& writer, ir::NodeId dequantize) {
  const ir::Node& node = writer.graph()[dequantize];
  const ir::NodeId quantized = node.operands[0];
  std::string scales = node.leaves_global_scale ? "ConstantGlobalScale{}"
                                                : global_scales(writer, writer.graph()[quantized]);
  return fmt::format("  const auto view{} = {};\n", writer.number(dequantize),
                     view_of(writer, quantized, std::move(scales)));
}

}  // namespace qfuse::codegen
