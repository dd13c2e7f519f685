#include <algorithm>
#include <nlohmann/json.hpp>

#include "plan/plan.hpp"

namespace qfuse::plan {
namespace {

using Json = nlohmann::ordered_json;

Json tile_to_json(const Tile& tile) {
  // Every tile has m, n and k; these are the ones that follow from the other fields.
  Json json{{"m", 0}, {"n", threads_of(tile)}, {"k", device::kWarpSize}};
  std::visit(
      [&](const auto& each) {
        for (const auto& field : fields_of(each))
          json[std::string(field.name)] = each.*field.member;
      },
      tile);
  if (const auto* const rowwise = std::get_if<RowwiseTile>(&tile);
      rowwise && rowwise->row_threads > 0) {
    json["row_threads"] = rowwise->row_threads;
  }
  return json;
}

Json op_names(const ir::Graph& graph, const Segment& segment) {
  if (segment.helper) return Json::array({name_of(*segment.helper)});
  std::vector<ir::NodeId> ids = segment.computed;
  for (const ir::NodeId id : segment.anchors()) ids.insert(std::ranges::lower_bound(ids, id), id);
  if (segment.decoded) ids.push_back(*segment.decoded);
  Json names = Json::array();
  for (const ir::NodeId id : ids) names.push_back(graph[id].pads ? "pad" : info(graph[id].op).name);
  return names;
}

}  // namespace

std::string plan_to_json(const ir::Graph& graph, const std::vector<KernelPlan>& kernels,
                         const Architecture& arch, const Sizes& sizes,
                         std::size_t workspace_bytes) {
  Json json{{"arch", arch.name}, {"workspace_bytes", workspace_bytes}, {"kernels", Json::array()}};
  for (const KernelPlan& kernel : kernels) {
    const LaunchShape launch = launch_shape(graph, kernel, work_of(graph, *kernel.segment, sizes));
    json["kernels"].push_back({{"name", kernel.name},
                               {"ops", op_names(graph, *kernel.segment)},
                               {"strategy", strategy_name(kernel.tile)},
                               {"tile", tile_to_json(kernel.tile)},
                               {"why", kernel.why},
                               {"native_conversions", kernel.native_conversions},
                               {"blocks", launch.blocks},
                               {"threads", launch.threads},
                               {"shared_bytes", launch.shared_bytes}});
  }
  return json.dump(2) + "\n";
}

}  // namespace qfuse::plan
