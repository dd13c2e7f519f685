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
  std::map<NodeId, NodeId> padded;
  const auto pad = [&](NodeId id) {
    const auto [entry, is_new] = padded.try_emplace(id);
    const std::int64_t end = padded_depth(result[id].type.shape.back().constant);
    if (is_new)
      entry->second = result.add({.op = ir::Op::Slice, .operands = {id}, .end = end, .pads = true});
    return entry->second;
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    Node node = with_operands(graph[id], [&](NodeId operand) { return new_ids[operand]; });
    const Decoded wanted = is_matmul(node.op) ? decodings.at(id) : Decoded::Neither;
    for (int i = 0; i < static_cast<int>(std::min(wanted, Decoded::Both)); ++i) {
      NodeId& operand = node.operands[i];
      if (result[operand].type.format)
        operand = decode(operand, usual_product_dtype(result[node.operands[0]].type));
      if (wanted == Decoded::Padded) operand = pad(operand);
    }
    new_ids.push_back(result.add(std::move(node)));
  }
  for (const ir::Output& output : graph.outputs())
    result.add_output(output.name, new_ids[output.node]);
  return result;
}

const Node& scaled_source(const ir::Graph& graph, NodeId operand) {
  if (graph[operand].pads) operand = graph[operand].operands[0];
  return graph[operand].leaves_global_scale ? graph[graph[operand].operands[0]] : graph[operand];
}

}  // namespace qfuse::plan
