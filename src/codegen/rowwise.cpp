// Generates the hooks for the skeletons in runtime_kernels/rowwise/.
#include <algorithm>

#include "codegen/addresses.hpp"
#include "codegen/helpers.hpp"
#include "codegen/quantized.hpp"
#include "codegen/sinks.hpp"

namespace qfuse::codegen {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Op;

std::string indented(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (c != '\n' && (result.empty() || result.back() == '\n')) result += "  ";
    result += c;
  }
  return result;
}

class Hooks {
 public:
  Hooks(KernelWriter& writer, int chunk)
      : writer_(writer), graph_(writer.graph()), segment_(writer.segment()) {
    for (const NodeId id : segment_.loaded) loads_[id] = load_chunk(writer, id, chunk);
    for (const NodeId id : segment_.computed) {
      if (is_view(graph_[id].op)) loads_[id] = load_chunk(writer, id, chunk);
      if (graph_[id].op == Op::Dequantize) loads_[id] = load_codes(id, chunk);
    }
  }

  bool reads_grouped_scales() const { return reads_grouped_scales_; }

  std::string declare_load() const {
    std::string loads;
    std::string fields;
    std::vector<std::string> names;
    for (const auto& [id, expression] : loads_) {
      loads += fmt::format("    auto in{} = {};\n", number(id), expression);
      fields += fmt::format("      decltype(in{0}) v{0};\n", number(id));
      names.push_back(fmt::format("in{}", number(id)));
    }
    return fmt::format(R"({}  const auto load = [&]([[maybe_unused]] auto chunk) {{
{}    struct Inputs {{
{}    }};
    return Inputs{{{}}};
  }};

)",
                       views_, loads, fields, fmt::join(names, ", "));
  }

  std::string declare_compute() const {
    std::vector<NodeId> results = segment_.stored;
    std::string ending;
    for (const NodeId id : segment_.stored) {
      const bool per_row = graph_[id].type.shape != segment_.shape;
      ending += fmt::format("    {}({}, chunk, out{});\n",
                            per_row ? "store_per_row<Config::kColumns>" : "store_chunk",
                            writer_.output({id}), number(id));
    }
    if (segment_.anchor) results.push_back(graph_[*segment_.anchor].operands[0]);
    return fmt::format(
        "  const auto compute = [&]([[maybe_unused]] const auto& in, [[maybe_unused]] auto chunk) "
        "{{\n"
        "{}{}    return {};\n  }};\n",
        math_for({results.begin(), results.end()}), ending,
        segment_.anchor ? fmt::format("out{}", number(results.back())) : "nullptr");
  }

  std::string declare_each_row() const {
    std::string steps;
    for (const NodeId id : segment_.computed) {
      const Node& node = graph_[id];
      if (!is_reduction(node.op)) continue;
      steps += "    " + writer_.define_rounded(
                            id, fmt::format("row.template reduce<op::{}>({})",
                                            info(node.op).enumerator, chunk_of(node.operands[0])));
    }
    return fmt::format(
        "  const auto each_row = [&](auto& row, auto& sink) {{\n{}{}"
        "    row.run(compute, sink);\n  }};\n",
        steps, indented(declare_compute()));
  }

 private:
  int number(NodeId id) const { return writer_.number(id); }

  std::string load_codes(NodeId id, int chunk) {
    const Node& node = graph_[id];
    reads_grouped_scales_ |= graph_[node.operands[0]].offsets.has_value();
    views_ += declare_view(writer_, id) + "\n";
    const bool aligned = !segment_.by_rows || segment_.shape.back().constant % chunk == 0;
    if (aligned && node.type.shape == segment_.shape) {
      still_encoded_.insert(id);
      return fmt::format("view{}.load(chunk)", number(id));
    }
    return fmt::format("view{}.gather(chunk, [&](u64 i) {{ return {}; }})", number(id),
                       broadcast_index(writer_, node.type.shape));
  }

  // Back to the loads, and to the reductions, which are defined beforehand.
  std::set<NodeId> needed_for(const std::set<NodeId>& results) const {
    std::set<NodeId> needed;
    for (std::vector pending(results.begin(), results.end()); !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (loads_.contains(id)) {
        needed.insert(id);
      } else if (!is_reduction(graph_[id].op) && needed.insert(id).second) {
        std::ranges::copy(graph_[id].operands, std::back_inserter(pending));
      }
    }
    return needed;
  }

  std::string define(NodeId id, std::string_view element) const {
    if (!loads_.contains(id)) return writer_.define_value(id);
    const std::string loaded = fmt::format(
        "{}{}[{}]", still_encoded_.contains(id) ? "decoded" : "in.v", number(id), element);
    if (graph_[id].op == Op::Dequantize && writer_.computes(id))
      return writer_.define_rounded(id, loaded);
    return fmt::format("const float v{} = {};\n", number(id), loaded);
  }

  // Statements that fill the array out<number> for each result. What all elements of a chunk share
  // comes before the loop, because the compiler does not merge work that follows inline PTX.
  std::string math_for(const std::set<NodeId>& results) const {
    std::string shared;
    std::string each;
    for (const NodeId id : needed_for(results)) {
      if (still_encoded_.contains(id)) {
        shared += fmt::format("    const auto decoded{0} = in.v{0}.decode();\n", number(id));
      }
      const Shape& shape = graph_[id].type.shape;
      if (shape.empty() || (segment_.by_rows && shape.back() == Dim(1))) {
        shared += fmt::format("    {}", define(id, "0"));
      } else {
        each += fmt::format("      {}", define(id, "e"));
      }
    }
    for (const NodeId id : results) {
      shared += fmt::format("    Array<float, Config::kChunkSize> out{};\n", number(id));
      each += fmt::format("      out{0}[e] = v{0};\n", number(id));
    }
    return fmt::format(
        "{}    QFUSE_UNROLL\n    for (int e = 0; e < Config::kChunkSize; ++e) {{\n{}    }}\n",
        shared, each);
  }

  // A lambda that gives a chunk of one value.
  std::string chunk_of(NodeId id) const {
    return fmt::format("[&]([[maybe_unused]] const auto& in) {{\n{}      return out{};\n    }}",
                       indented(math_for({id})), number(id));
  }

  KernelWriter& writer_;
  const ir::Graph& graph_;
  const plan::Segment& segment_;
  std::string views_;
  std::map<NodeId, std::string> loads_;
  std::set<NodeId> still_encoded_;
  bool reads_grouped_scales_ = false;
};

std::string relayout_body(KernelWriter& writer, NodeId id) {
  writer.include("rowwise/relayout.cuh");
  const Node& node = writer.graph()[id];
  const std::array arguments{writer.row_count(), writer.input({node.operands[0]}),
                             writer.output({id})};
  return fmt::format("{}{}  run_relayout<Config, {}, Groups>({}, load_groups);\n", kPrologue,
                     declare_groups(writer), writer.graph().scale_columns(node),
                     fmt::join(arguments, ", "));
}

std::string streaming_body(KernelWriter& writer, int chunk) {
  const plan::Segment& segment = writer.segment();
  writer.include(segment.by_rows ? "rowwise/rows.cuh" : "rowwise/rowwise.cuh");
  const Hooks hooks(writer, chunk);
  std::string body(kPrologue);
  std::string_view start = "NoStart{}";
  if (segment.grouped) {
    body += declare_groups(writer);
    if (hooks.reads_grouped_scales()) {
      body += "  if (!load_groups()) return;\n";
    } else {
      start = "load_groups";
    }
    body += "\n";
  }
  body += hooks.declare_load();
  body += segment.by_rows ? hooks.declare_each_row() : hooks.declare_compute();
  body += fmt::format("\n{}", declare_sink(writer));
  if (segment.by_rows) {
    return body + fmt::format("  run_rows<Config>({}, load, {}, each_row, sink);\n",
                              writer.row_count(), start);
  }
  return body + fmt::format("  run_rowwise<Config>({}, load, {}, compute, sink);\n",
                            writer.element_count(), start);
}

}  // namespace

KernelSource generate(KernelWriter& writer, const plan::RowwiseTile& tile) {
  const plan::Segment& segment = writer.segment();
  std::string config = config_constant("kThreads", tile.threads());
  if (is_anchored_by(writer.graph(), segment, Op::GroupScales))
    return writer.finish(config, relayout_body(writer, *segment.anchor));
  config += config_constant("kChunkSize", tile.k);
  config += config_constant("kChunks", tile.m);
  if (tile.row_threads > 0) {
    config += config_constant("kColumns", segment.shape.back().constant);
    config += config_constant("kRowThreads", tile.row_threads);
  } else {
    const auto is_multiple = [&](const Dim& dim) {
      return dim.is_fixed() && dim.constant % tile.k == 0;
    };
    const bool whole = !segment.helper && std::ranges::any_of(segment.shape, is_multiple);
    config += fmt::format("  static constexpr Fit kEndFit = Fit::{};\n",
                          whole ? "WholeOrNone" : "Ragged");
  }
  return writer.finish(config,
                       segment.helper ? helper_body(writer, tile) : streaming_body(writer, tile.k));
}

}  // namespace qfuse::codegen
