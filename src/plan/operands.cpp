#include "plan/operands.hpp"

namespace qfuse::plan {

using ir::Node;
using ir::NodeId;

ir::Graph with_decoded_operands(const ir::Graph& graph, const Decodings& decodings) {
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
    Node node = with_operands(graph[id], [&](NodeId operand) { return new_ids[operand]; });
    for (int i = 0; is_matmul(node.op) && i < static_cast<int>(decodings.at(id)); ++i) {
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
