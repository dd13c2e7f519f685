#include "codegen/epilogue.hpp"

#include "codegen/addresses.hpp"
#include "codegen/quantized.hpp"

namespace qfuse::codegen {
namespace {

using ir::NodeId;

class EpilogueWriter {
 public:
  explicit EpilogueWriter(KernelWriter& writer) : writer_(writer), graph_(writer.graph()) {}

  std::string write() {
    const plan::Segment& segment = writer_.segment();
    const std::vector<NodeId> matmuls = segment.anchors();
    for (std::size_t i = 0; i < matmuls.size(); ++i) {
      add(writer_.define_rounded(matmuls[i], scaled(fmt::format("products[{}]", i), matmuls[i])));
    }
    for (const NodeId id : segment.loaded) load(id);
    for (const NodeId id : segment.computed) compute(id);
    for (const NodeId id : segment.stored) {
      add(fmt::format("{}[i] = narrow<{}>(v{});\n", writer_.output({id}), writer_.type_of(id), id));
    }
    return fmt::format(R"(  struct Fetched {{
{fields}  }};
  const auto fetch = [&](i64 token, int column) {{
    [[maybe_unused]] const u64 i = token * Config::kN + column;
    return Fetched{{{loads}}};
  }};
  const auto epilogue = [&](i64 token, int column, Array<float, {count}> products,
                            [[maybe_unused]] Fetched fetched) {{
    const u64 i = token * Config::kN + column;
{statements}  }};

)",
                       fmt::arg("fields", fields_), fmt::arg("loads", fmt::join(loads_, ", ")),
                       fmt::arg("count", matmuls.size()), fmt::arg("statements", statements_));
  }

 private:
  void add(std::string_view statement) { statements_ += fmt::format("    {}", statement); }

  std::string fetched(std::string_view type, std::string element) {
    const std::string name = fmt::format("f{}", loads_.size());
    fields_ += fmt::format("    {} {};\n", type, name);
    loads_.push_back(std::move(element));
    return "fetched." + name;
  }

  std::string scaled(std::string product, NodeId matmul) {
    const ir::Node& weight = graph_[graph_[matmul].operands[1]];
    if (!weight.global_scale) return product;
    writer_.include("rowwise/global_scales.cuh");
    const std::string scales = global_scales(writer_, weight, [&](const std::string& pointer) {
      return fmt::format("&{}", fetched("F32", pointer + "[0]"));
    });
    return fmt::format("mul_rn({}, rcp_rn({}.of_group(0, true)))", product, scales);
  }

  void load(NodeId id) {
    add(fmt::format("const float v{} = widen({});\n", id,
                    fetched(writer_.type_of(id), stored_element(writer_, id))));
  }

  void compute(NodeId id) {
    const ir::Node& node = graph_[id];
    if (is_view(node.op)) return load(id);
    if (node.op != ir::Op::Dequantize) return add(writer_.define_value(id));
    statements_ += "  " + declare_view(writer_, fmt::format("view{}", id), node.operands[0]);
    add(writer_.define_rounded(
        id, fmt::format("view{}[{}]", id, broadcast_index(writer_, node.type.shape))));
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
