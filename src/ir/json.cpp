// The fusion file. docs/formats.md describes it; a change to what it means needs a new version.
#include "support/json.hpp"

#include <map>

#include "formats/format_json.hpp"
#include "ir/graph.hpp"
#include "qfuse/fusion.hpp"
#include "support/named.hpp"

namespace qfuse {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Op;

constexpr const char* kVersionKey = "qfuse_fusion";
constexpr int kVersion = 1;

std::string id_text(NodeId id) { return fmt::format("v{}", id); }

OrderedJson node_to_json(NodeId id, const Node& node) {
  OrderedJson json{{"id", id_text(id)}, {"op", info(node.op).name}};
  if (node.op == Op::Input) json["name"] = node.name;
  if (node.op == Op::Constant) json["value"] = node.constant;
  for (const NodeId operand : node.operands) json["args"].push_back(id_text(operand));
  if (node.op == Op::Slice) json.update(OrderedJson{{"begin", node.begin}, {"end", node.end}});
  if (node.type.format) {
    add_format(*node.type.format, json);
  } else if (takes_dtype(node.op)) {
    json["dtype"] = name_of(node.type.dtype);
  }
  if (node.op == Op::Input) {
    json["shape"] = OrderedJson::array();
    for (const Dim& dim : node.type.shape) {
      json["shape"].push_back(dim.is_fixed() ? OrderedJson(dim.constant) : OrderedJson(dim.symbol));
    }
  }
  for (const auto& [name, member] : ir::kNamedOperands) {
    if (node.*member) json[name] = id_text(*(node.*member));
  }
  if (node.convention != OffsetConvention{}) json["convention"] = name_of(node.convention);
  return json;
}

Dim dim_from(const Json& json) {
  if (!json.is_string()) return as_size(json, "shape");
  const std::string& name = as_string(json, "shape");
  if (name.find_first_not_of("0123456789 ") == std::string::npos) {
    fail("'shape' has the string \"{}\"; write a size as a number, or give it a name", name);
  }
  return name;
}

class Reader {
 public:
  explicit Reader(ir::Graph& graph) : graph_(graph) {}

  void read_node(const Json& json) {
    Node node{row_named(ir::kOps, string_member(json, "op"), "op").op};
    std::vector<std::string_view> keys{"id", "op", "args"};
    if (json.contains("args")) {
      for (const Json& arg : array_member(json, "args")) node.operands.push_back(find(arg, "args"));
    }
    for (const auto& [name, member] : ir::kNamedOperands) {
      keys.emplace_back(name);
      if (json.contains(name)) node.*member = find(json[name], name);
    }
    read_attributes(json, node, keys);
    allow_only(json, keys);
    const std::string& id = string_member(json, "id");
    if (!ids_.emplace(id, graph_.add(std::move(node))).second) fail("the id '{}' is taken", id);
  }

  void read_output(const Json& json) {
    allow_only(json, {"name", "value"});
    graph_.add_output(string_member(json, "name"), find(member(json, "value"), "value"));
  }

 private:
  void read_attributes(const Json& json, Node& node, std::vector<std::string_view>& keys) const {
    if (is_quantize(node.op) || (node.op == Op::Input && json.contains("format"))) {
      keys.insert(keys.end(), kFormatKeys.begin(), kFormatKeys.end());
      node.type.format = format_from(json);
    } else if (is_matmul(node.op) && !json.contains("dtype") && !node.operands.empty()) {
      node.type.dtype = usual_product_dtype(graph_[node.operands[0]].type);
    } else if (takes_dtype(node.op)) {
      keys.emplace_back("dtype");
      node.type.dtype = dtype_named(string_member(json, "dtype"));
    }
    if (node.op == Op::Input) {
      keys.insert(keys.end(), {"name", "shape"});
      node.name = string_member(json, "name");
      for (const Json& dim : array_member(json, "shape")) node.type.shape.push_back(dim_from(dim));
    }
    if (node.offsets && json.contains("convention")) {
      keys.emplace_back("convention");
      node.convention = offset_convention_named(string_member(json, "convention"));
    }
    if (node.op == Op::Slice) {
      keys.insert(keys.end(), {"begin", "end"});
      node.begin = int_member(json, "begin");
      node.end = int_member(json, "end");
    }
    if (node.op == Op::Constant) {
      keys.emplace_back("value");
      const Json& value = member(json, "value");
      if (!value.is_number()) fail("'value' must be a number, not {}", value.type_name());
      node.constant = value.get<float>();
    }
  }

  NodeId find(const Json& reference, std::string_view what) const {
    const std::string& id = as_string(reference, what);
    const auto found = ids_.find(id);
    if (found == ids_.end()) fail("'{}' names '{}', which no earlier node has as its id", what, id);
    return found->second;
  }

  ir::Graph& graph_;
  std::map<std::string, NodeId> ids_;
};

template <class Read>
void read_each(const Json& file, const char* key, Read read) {
  const Json& items = array_member(file, key);
  for (std::size_t i = 0; i < items.size(); ++i) {
    try {
      read(items[i]);
    } catch (const Error& error) {
      fail("{}[{}]: {}", key, i, error.what());
    }
  }
}

}  // namespace

std::string Fusion::to_json() const {
  std::vector<std::string> nodes;
  std::vector<std::string> outputs;
  try {
    for (NodeId id = 0; id < graph_->size(); ++id) {
      nodes.push_back(node_to_json(id, (*graph_)[id]).dump());
    }
    for (const ir::Output& output : graph_->outputs()) {
      outputs.push_back(OrderedJson{{"name", output.name}, {"value", id_text(output.node)}}.dump());
    }
  } catch (const OrderedJson::type_error& error) {
    fail("a name in the fusion is not UTF-8: {}", error.what());
  }
  return fmt::format(
      "{{\n  \"{}\": {},\n  \"nodes\": [\n    {}\n  ],\n  \"outputs\": [\n    {}\n  ]\n}}\n",
      kVersionKey, kVersion, fmt::join(nodes, ",\n    "), fmt::join(outputs, ",\n    "));
}

Fusion Fusion::from_json(std::string_view text) {
  if (text.size() > ir::kMaxFileBytes) fail("a fusion file may have at most 16 MiB");
  const Json file = parse_json(text);
  if (const int version = int_member(file, kVersionKey); version != kVersion) {
    fail("the fusion file has version {}; this qfuse reads version {}", version, kVersion);
  }
  allow_only(file, {kVersionKey, "nodes", "outputs"});
  Fusion fusion;
  Reader reader(*fusion.graph_);
  read_each(file, "nodes", [&](const Json& node) { reader.read_node(node); });
  read_each(file, "outputs", [&](const Json& output) { reader.read_output(output); });
  return fusion;
}

}  // namespace qfuse
