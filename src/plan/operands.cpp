#include "plan/operands.hpp"

#include <map>

#include "plan/matmul_tiles.hpp"

namespace qfuse::plan {

using ir::Node;
using ir::NodeId;

ir::Graph with_decoded_operands(const ir::Graph& graph, const CompileOptions& options) {
  const int decoded_operands = forced_strategy(options) == Strategy::Dequantize ? 2 : 1;
  ir::Graph result;
  std::vector<NodeId> new_ids;
  std::map<std::pair<NodeId, DType>, NodeId> decoded;
  const auto decode = [&](NodeId id, DType dtype) {
    const auto [entry, is_new] = decoded.try_emplace({id, dtype});
    if (is_new) {
      entry->second = result.add({.op = ir::Op::Dequantize,
                                  .operands = {id},
                                  .type = {dtype},
                                  .leaves_global_scale = true});
    }
    return entry->second;
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    Node node = graph[id];
    for (NodeId& operand : node.operands) operand = new_ids[operand];
    for (const ir::NamedOperand& named : ir::kNamedOperands) {
      if (std::optional<NodeId>& operand = node.*named.member) operand = new_ids[*operand];
    }
    for (int i = 0; i < decoded_operands && is_matmul(node.op); ++i) {
      if (!result[node.operands[i]].type.format) continue;
      node.operands[i] =
          decode(node.operands[i], usual_product_dtype(result[node.operands[0]].type));
    }
    new_ids.push_back(result.add(std::move(node)));
  }
  for (const ir::Output& output : graph.outputs())
    result.add_output(output.name, new_ids[output.node]);
  return result;
}

const Node& scaled_source(const ir::Graph& graph, NodeId operand) {
  return graph[operand].leaves_global_scale ? graph[graph[operand].operands[0]] : graph[operand];
}

}  // namespace qfuse::plan
