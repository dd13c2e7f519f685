#include "codegen/epilogue.hpp"

#include "codegen/addresses.hpp"
#include "codegen/quantized.hpp"
#include "plan/operands.hpp"

namespace qfuse::codegen {
namespace {

using ir::NodeId;

class EpilogueWriter {
 public:
  explicit EpilogueWriter(KernelWriter& writer) : writer_(writer), graph_(writer.graph()) {}

  std::string write() {
    const plan::Segment& segment = writer_.segment();
    const std::vector<NodeId> matmuls = segment.anchors();
    std::vector<std::string> factors;
    for (std::size_t i = 0; i < matmuls.size(); ++i) {
      const std::string product = fmt::format("sums[{0}] * factor[{0}]", i);
      add(writer_.define_rounded(matmuls[i], biased(product, graph_[matmuls[i]])));
      factors.push_back(factor_of(graph_[matmuls[i]]));
    }
    for (const NodeId id : segment.loaded) load(id);
    for (const NodeId id : segment.computed) compute(id);
    std::string stores;
    std::vector<std::string> results;
    for (const NodeId id : segment.stored) {
      stores += fmt::format("    store_result({} + i, results, {});\n", writer_.output({id}),
                            results.size());
      results.push_back(
          fmt::format("{}{}", writer_.stores_unrounded(id) ? "raw" : "v", writer_.number(id)));
    }
    return fmt::format(R"(  const auto factors = [&]([[maybe_unused]] int group, float base) {{
    return array_of({factors});
  }};
  struct Fetched {{
{fields}  }};
  const auto fetch = [&](i64 token, int column, [[maybe_unused]] int group) {{
    [[maybe_unused]] const u64 i = token * Config::kN + column;
    return Fetched{{{loads}}};
  }};
  const auto compute = [&](i64 token, int column, Array<float, {count}> sums,
                           Array<float, {count}> factor,
                           [[maybe_unused]] Fetched fetched) {{
    [[maybe_unused]] const u64 i = token * Config::kN + column;
{statements}    return array_of({results});
  }};
  const auto store = [&](u64 i, const auto& results) {{
{stores}  }};
  const auto epilogue = epilogue_of(factors, fetch, compute, store);

)",
                       fmt::arg("factors", fmt::join(factors, ", ")), fmt::arg("fields", fields_),
                       fmt::arg("loads", fmt::join(loads_, ", ")),
                       fmt::arg("count", matmuls.size()), fmt::arg("statements", statements_),
                       fmt::arg("results", fmt::join(results, ", ")), fmt::arg("stores", stores));
  }

 private:
  void add(std::string_view statement) { statements_ += fmt::format("    {}", statement); }

  std::string fetched(std::string_view type, std::string element) {
    const std::string name = fmt::format("f{}", loads_.size());
    fields_ += fmt::format("    {} {};\n", type, name);
    loads_.push_back(std::move(element));
    return "fetched." + name;
  }

  // Rows that the offsets leave over belong to no expert.
  static std::string if_expert(const ir::Node& matmul, const std::string& value,
                               std::string_view otherwise) {
    if (!matmul.offsets) return value;
    return fmt::format("group < Config::kGroups ? {} : {}", value, otherwise);
  }

  std::string factor_of(const ir::Node& matmul) {
    std::string factor = "base";
    for (const NodeId operand : matmul.operands) {
      const ir::Node& source = plan::scaled_source(graph_, operand);
      if (!source.global_scale) continue;
      writer_.include("rowwise/global_scales.cuh");
      factor = fmt::format("mul_rn({}, rcp_rn({}.of_group(group, true)))", factor,
                           global_scales(writer_, source));
    }
    return factor == "base" ? factor : if_expert(matmul, factor, "base");
  }

  std::string biased(std::string product, const ir::Node& matmul) {
    if (!matmul.bias) return product;
    const std::string_view type = writer_.type_of(*matmul.bias);
    const std::string element = writer_.input({*matmul.bias}) + "[group * Config::kN + column]";
    return fmt::format("add_rn({}, widen({}))", product,
                       fetched(type, if_expert(matmul, element, fmt::format("{}{{}}", type))));
  }

  void load(NodeId id) {
    add(fmt::format("const float v{} = widen({});\n", writer_.number(id),
                    fetched(writer_.type_of(id), stored_element(writer_, id))));
  }

  void compute(NodeId id) {
    const ir::Node& node = graph_[id];
    if (is_view(node.op)) return load(id);
    if (node.op != ir::Op::Dequantize) return add(writer_.define_value(id));
    statements_ += "  " + declare_view(writer_, id);
    add(writer_.define_rounded(id, fmt::format("view{}[{}]", writer_.number(id),
                                               broadcast_index(writer_, node.type.shape))));
  }

  KernelWriter& writer_;
  const ir::Graph& graph_;
  std::string fields_;
  std::vector<std::string> loads_;
  std::string statements_;
};

}  // namespace

std::string declare_epilogue(KernelWriter& writer) { return EpilogueWriter(writer).write(); }

}  // namespace qfuse::codegen
