#include "codegen/sinks.hpp"

#include "codegen/quantized.hpp"
#include "formats/formats.hpp"

namespace qfuse::codegen {
namespace {

using ir::Node;
using ir::NodeId;

std::string declare_quantizer(KernelWriter& writer, NodeId id) {
  writer.include("rowwise/quantizer.cuh");
  const Node& node = writer.graph()[id];
  const Format format = *node.type.format;
  std::vector parts{writer.output({id}),
                    writer.output({id, format.nested ? Part::PlainScales : Part::Scales})};
  if (has_zero_points(format)) parts.push_back(writer.output({id, Part::ZeroPoints}));
  const std::string text =
      fmt::format("  using Format = {};\n  const QuantizedOutput<Format> output{{{}}};\n",
                  format_type(writer, node.type), fmt::join(parts, ", "));

  if (format.nested && !node.nested_offset) {
    writer.include("rowwise/scale_sums.cuh");
    const std::string sums = writer.output({id, Part::TileSums});
    return text + fmt::format("  const SummingQuantizer<Config, Format> sink(output, {}, {});\n",
                              sums, writer.element_count());
  }
  if (format.nested) writer.include("layout/passing_scales.cuh");
  const std::string layout = format.nested ? "PassingScales{}" : scale_layout(writer, node);
  const std::string global = global_scales(writer, node);
  std::string_view sink = format.block == kWholeRow ? "RowQuantizer" : "Quantizer";
  std::string more;
  if (const std::optional<NodeId> decoded = writer.segment().decoded) {
    writer.include("rowwise/decoding_quantizer.cuh");
    sink = "DecodingQuantizer";
    more = fmt::format(", {}", writer.output({*decoded}));
  }
  return text + fmt::format(
                    "  const auto layout = {};\n  const auto global = {};\n"
                    "  const {}<Config, Format, decltype(layout), decltype(global)> sink(\n"
                    "      output, layout, global{});\n",
                    layout, global, sink, more);
}

std::string declare_finder(KernelWriter& writer, NodeId id) {
  writer.include("rowwise/global_scale_finder.cuh");
  const std::optional<NodeId> offsets = writer.graph()[id].offsets;
  const std::string counted = offsets
                                  ? fmt::format("i64{{{}[{}]}} * {}", writer.input({*offsets}),
                                                writer.graph()[*offsets].type.shape[0].constant - 1,
                                                writer.segment().shape[1].constant)
                                  : writer.element_count();
  return fmt::format("  const GlobalScaleFinder<Config> sink({}, {});\n", writer.output({id}),
                     counted);
}

}  // namespace

std::string declare_sink(KernelWriter& writer) {
  const std::optional<NodeId> anchor = writer.segment().anchor;
  if (!anchor) return "  const Sink sink{};\n";
  if (is_quantize(writer.graph()[*anchor].op)) return declare_quantizer(writer, *anchor);
  return declare_finder(writer, *anchor);
}

}  // namespace qfuse::codegen
