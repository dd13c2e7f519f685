#include "plan/rowwise_demands.hpp"

#include <algorithm>
#include <numeric>

#include "formats/formats.hpp"

namespace qfuse::plan {

Demands demands_of(const ir::Graph& graph, const Segment& segment) {
  Demands demands;
  const auto keep_chunks_within = [&](std::int64_t block) {
    demands.most_k = std::gcd(demands.most_k, static_cast<int>(block));
  };
  const auto add_load = [&](const ir::Type& type) {
    const auto size = static_cast<int>(size_of(type.dtype));
    if (!type.shape.empty() && type.shape.back() != Dim(1)) demands.held_bytes += size;
    if (type.shape == segment.shape) demands.streamed_bytes += size;  // others are in the cache
  };
  for (const ir::NodeId id : segment.loaded) add_load(graph[id].type);
  for (const ir::NodeId id : segment.computed) {
    const ir::Node& node = graph[id];
    if (is_view(node.op)) add_load(node.type);
    if (node.op == ir::Op::Dequantize) keep_chunks_within(block_size(graph[node.operands[0]].type));
  }
  demands.stores_f32 = std::ranges::any_of(segment.stored, [&](ir::NodeId id) {
    return graph[id].type.dtype == DType::F32 && graph[id].type.shape == segment.shape;
  });
  if (segment.by_rows) demands.columns = static_cast<int>(segment.shape.back().constant);
  if (!segment.anchor) return demands;

  const ir::Node& anchor = graph[*segment.anchor];
  if (anchor.op == ir::Op::GlobalScale && anchor.offsets) keep_chunks_within(nvfp4().block);
  if (const std::optional<Format>& format = anchor.type.format) {
    keep_chunks_within(block_size(anchor.type));
    demands.least_k = std::max(8, 32 / info(*format).bits);
    demands.block = std::max(1, format->block);
    demands.costly_scales = info(*format).family == Family::Integer && demands.block > 1;
    demands.nested = format->nested;
  }
  return demands;
}

}  // namespace qfuse::plan
