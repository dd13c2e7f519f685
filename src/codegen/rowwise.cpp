// Generates the hooks and the sink for runtime_kernels/rowwise/rowwise.cuh.
#include "codegen/kernel_writer.hpp"
#include "formats/formats.hpp"

namespace qfuse::codegen {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Op;

// How a chunk of the kernel's shape lies in a value that may be broadcast.
std::string_view loader_for(const Shape& shape, const Shape& space, int chunk) {
  if (shape == space) return "load_consecutive";
  if (ir::fixed_count(shape) == 1) return "load_repeated";
  if (!space.back().is_fixed() || space.back().constant % chunk != 0) return "load_scattered";
  return shape.back() == space.back() ? "load_consecutive" : "load_repeated";
}

// Declares `layout`.
std::string declare_layout(KernelWriter& writer, const Node& node) {
  const std::optional<Format>& format = node.type.format;
  if (format && format->layout == ScaleLayout::Linear) return "  const LinearScales layout{};\n";
  const std::int64_t columns = writer.segment().shape[1].constant / (format ? format->block : 1);
  const std::string rows = fmt::format("i32({})", writer.row_count());
  if (!node.offsets) {
    return fmt::format("  const SwizzledScales<{}, OneGroup> layout{{{{{}}}}};\n", columns, rows);
  }
  const std::string offsets = writer.input({*node.offsets});
  const std::string padded = node.output_offsets ? writer.input({*node.output_offsets}) : "nullptr";
  return fmt::format(
      "  const SwizzledScales<{}, ExpertGroups<{}, Config::kThreads>> layout{{\n"
      "      {{{}, {}, {}, {}}}}};\n",
      columns, writer.graph().group_count(node), offsets, padded, rows, writer.status());
}

std::string declare_quantizer(KernelWriter& writer, NodeId id) {
  writer.include("rowwise/quantizer.cuh");
  const Node& node = writer.graph()[id];
  std::string text = declare_layout(writer, node);
  if (node.global_scale && ir::fixed_count(writer.graph()[*node.global_scale].type.shape) != 1) {
    const std::string scales = writer.input({*node.global_scale});
    text += fmt::format("  const GroupGlobalScales global{{{}, {}}};\n", scales, writer.status());
  } else {
    text += fmt::format("  const SharedGlobalScale global{{{}}};\n", writer.global_scale(node));
  }
  const std::string packed = writer.output({id});
  const std::string scales = writer.output({id, ir::Part::Scales});
  return text + fmt::format(
                    "  const Quantizer<Config, {}, decltype(layout), decltype(global)> sink(\n"
                    "      {}, {}, layout, global);\n",
                    writer.format_type(*node.type.format), packed, scales);
}

std::string declare_sink(KernelWriter& writer) {
  const std::optional<NodeId> anchor = writer.segment().anchor;
  if (!anchor) return "  const Sink sink{};\n";
  if (writer.graph()[*anchor].op != Op::GlobalScale) return declare_quantizer(writer, *anchor);
  writer.include("rowwise/global_scale.cuh");
  return fmt::format("  const GlobalScaleFinder<Config> sink({});\n", writer.output({*anchor}));
}

class Hooks {
 public:
  Hooks(KernelWriter& writer, int chunk) : writer_(writer), segment_(writer.segment()) {
    const ir::Graph& graph = writer.graph();
    for (const NodeId id : segment_.loaded) {
      const Shape& shape = graph[id].type.shape;
      const std::string pointer = writer.input({id});
      const std::string index = shape == segment_.shape ? "i" : broadcast_index(writer, shape);
      add_load(id, fmt::format("{}({}, chunk, [&](u64 i) {{ return {}; }})",
                               loader_for(shape, segment_.shape, chunk), pointer, index));
      math_ += fmt::format("      const float v{0} = in.v{0}[e];\n", id);
    }
    for (const NodeId id : segment_.computed) {
      math_ +=
          "      " + (graph[id].op == Op::Dequantize ? dequantize(id) : writer.define_value(id));
    }
    for (const NodeId id : segment_.stored) {
      arrays_ += fmt::format("    Array<float, Config::kChunkSize> out{};\n", id);
      math_ += fmt::format("      out{0}[e] = v{0};\n", id);
      stores_ += fmt::format("    store_chunk({}, chunk, out{});\n", writer.output({id}), id);
    }
    if (segment_.anchor) {
      math_ += fmt::format("      for_sink[e] = v{};\n", graph[*segment_.anchor].operands[0]);
    }
  }

  std::string text() const {
    return fmt::format(R"({views}  const auto load = [&]([[maybe_unused]] auto chunk) {{
{loads}    struct Inputs {{
{fields}    }};
    return Inputs{{{names}}};
  }};

  const auto compute = [&]([[maybe_unused]] const auto& in, [[maybe_unused]] auto chunk) {{
    Array<float, Config::kChunkSize> for_sink{{}};
{arrays}    QFUSE_UNROLL
    for (int e = 0; e < Config::kChunkSize; ++e) {{
{math}    }}
{stores}    return for_sink;
  }};

)",
                       fmt::arg("views", views_), fmt::arg("loads", loads_),
                       fmt::arg("fields", fields_), fmt::arg("names", fmt::join(names_, ", ")),
                       fmt::arg("arrays", arrays_), fmt::arg("math", math_),
                       fmt::arg("stores", stores_));
  }

 private:
  void add_load(NodeId id, const std::string& expression) {
    loads_ += fmt::format("    auto in{} = {};\n", id, expression);
    fields_ += fmt::format("      decltype(in{0}) v{0};\n", id);
    names_.push_back(fmt::format("in{}", id));
  }

  std::string dequantize(NodeId id) {
    const Node& node = writer_.graph()[id];
    views_ += writer_.declare_view(fmt::format("view{}", id), node.operands[0]) + "\n";
    if (node.type.shape == segment_.shape) {
      add_load(id, fmt::format("view{}.load(chunk)", id));
    } else {
      add_load(id, fmt::format("view{}.gather(chunk, [&](u64 i) {{ return {}; }})", id,
                               broadcast_index(writer_, node.type.shape)));
    }
    return writer_.define_rounded(id, fmt::format("in.v{}[e]", id));
  }

  KernelWriter& writer_;
  const plan::Segment& segment_;
  std::string views_;
  std::string loads_;
  std::string fields_;
  std::vector<std::string> names_;
  std::string arrays_;
  std::string math_;
  std::string stores_;
};

std::string relayout_body(KernelWriter& writer, NodeId id) {
  writer.include("rowwise/relayout.cuh");
  const std::string linear = writer.input({writer.graph()[id].operands[0]});
  const std::string swizzled = writer.output({id});
  const std::string layout = declare_layout(writer, writer.graph()[id]);
  return layout + fmt::format("  run_relayout<Config>({}, {}, {}, layout);\n",
                              writer.element_count(), linear, swizzled);
}

std::string streaming_body(KernelWriter& writer, int chunk) {
  writer.include("rowwise/rowwise.cuh");
  std::string body = Hooks(writer, chunk).text();
  body += declare_sink(writer);
  return body +
         fmt::format("  run_rowwise<Config>({}, load, compute, sink);\n", writer.element_count());
}

}  // namespace

KernelSource generate_rowwise(KernelWriter& writer, const plan::RowwiseTile& tile) {
  const std::string body = is_anchored_by(writer.graph(), writer.segment(), Op::GroupScales)
                               ? relayout_body(writer, *writer.segment().anchor)
                               : streaming_body(writer, tile.k);
  return writer.finish(fmt::format("  static constexpr int kThreads = {};\n"
                                   "  static constexpr int kChunkSize = {};\n"
                                   "  static constexpr int kChunks = {};\n",
                                   tile.threads(), tile.k, tile.m),
                       fmt::format("{}{}", kPrologue, body));
}

}  // namespace qfuse::codegen
