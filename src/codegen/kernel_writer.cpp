#include "codegen/kernel_writer.hpp"

#include <algorithm>

#include "formats/dtypes.hpp"

namespace qfuse::codegen {
namespace {

// Users' names only flavour an identifier; the number before them makes it unique.
std::string identifier_suffix(std::string_view name) {
  constexpr std::size_t kMaxLength = 32;
  std::string suffix = "_";
  for (const char c : name.substr(0, kMaxLength)) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    if (plain || suffix.back() != '_') suffix += plain ? c : '_';
  }
  if (suffix.back() == '_') suffix.pop_back();
  return suffix;
}

std::string_view port_name(const ir::Graph& graph, ir::Buffer buffer) {
  for (const auto* ports : {&graph.input_ports(), &graph.output_ports()}) {
    const auto port = std::ranges::find(*ports, buffer, &ir::Port::buffer);
    if (port != ports->end()) return port->name;
  }
  return graph[buffer.node].type.format ? name_of(buffer.part) : "";
}

bool is_tensor_map(const Argument& argument) { return std::holds_alternative<TensorMap>(argument); }

}  // namespace

std::string float_literal(float value) {
  const std::string digits = fmt::to_string(value);
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0F" : "F");
}

std::string config_constant(std::string_view name, std::int64_t value) {
  return fmt::format("  static constexpr int {} = {};\n", name, value);
}

bool KernelWriter::computes(ir::NodeId id) const {
  return std::ranges::binary_search(segment().computed, id);
}

int KernelWriter::number(ir::NodeId id) {
  return naming_ == Naming::OfFusion ? id : numbers_.emplace(id, numbers_.size()).first->second;
}

std::string KernelWriter::suffix_for(std::string_view name) const {
  return naming_ == Naming::OfFusion ? identifier_suffix(name) : "";
}

std::string KernelWriter::argument(Argument argument, std::string_view type, std::string name) {
  const auto found = std::ranges::find(source_.arguments, argument);
  if (found != source_.arguments.end()) {
    return "args." + argument_names_[found - source_.arguments.begin()];
  }
  argument_words_ += is_tensor_map(argument) ? kTensorMapWords : 1;
  if (argument_words_ > kMaxArgumentWords) {
    fail("{} would need more than {} tensors and sizes", kernel_.name, source_.arguments.size());
  }
  source_.arguments.push_back(std::move(argument));
  fields_ += fmt::format("  {} {};\n", type, name);
  return "args." + argument_names_.emplace_back(std::move(name));
}

std::string KernelWriter::buffer_argument(ir::Buffer buffer, std::string_view qualifier) {
  const std::string prefix =
      buffer.part == Part::Data ? "t" : fmt::format("p{}_", static_cast<int>(buffer.part));
  return argument(
      buffer, fmt::format("{}{}*", qualifier, info(graph_.dtype_of(buffer)).device_type),
      fmt::format("{}{}{}", prefix, number(buffer.node), suffix_for(port_name(graph_, buffer))));
}

std::string KernelWriter::input(ir::Buffer buffer) { return buffer_argument(buffer, "const "); }
std::string KernelWriter::output(ir::Buffer buffer) { return buffer_argument(buffer, ""); }
std::string KernelWriter::element_count() {
  return argument(Special::ElementCount, "i64", "elements");
}
std::string KernelWriter::row_count() { return argument(Special::RowCount, "i64", "rows"); }

std::string KernelWriter::faults() {
  fault_report_ =
      fmt::format("  FaultReport faults({});\n", argument(Special::StatusWord, "Fault*", "status"));
  return "faults";
}

std::string KernelWriter::row_gap(ir::NodeId input) {
  return argument(RowGap{input}, "i64", fmt::format("row_gap{}", number(input)));
}

std::string KernelWriter::tensor_map(const TensorMap& map) {
  const std::string name = fmt::format("map{}", source_.arguments.size());
  return fmt::format("&{}", argument(map, "TensorMap", name));
}

std::string KernelWriter::extent(const Dim& dim) {
  return dim.is_fixed() ? fmt::to_string(dim.constant) : size(dim.symbol);
}

std::string KernelWriter::size(const std::string& symbol) {
  return argument(symbol, "i64",
                  fmt::format("size{}{}", source_.arguments.size(), suffix_for(symbol)));
}

std::string_view KernelWriter::type_of(ir::NodeId id) const {
  return info(graph_[id].type.dtype).device_type;
}

std::string KernelWriter::define_value(ir::NodeId id) {
  const ir::Node& node = graph_[id];
  if (node.op == ir::Op::Constant) return define_rounded(id, float_literal(node.constant));
  include("core/pointwise.cuh");
  std::vector<int> operands(node.operands.size());
  std::ranges::transform(node.operands, operands.begin(),
                         [&](ir::NodeId operand) { return number(operand); });
  return define_rounded(id,
                        fmt::format("op::{}(v{})", info(node.op).name, fmt::join(operands, ", v")));
}

std::string KernelWriter::define_rounded(ir::NodeId id, std::string_view expression) {
  if (graph_[id].type.dtype == DType::F32) {
    return fmt::format("const float v{} = {};\n", number(id), expression);
  }
  if (stores_unrounded(id)) {
    return fmt::format("[[maybe_unused]] const float raw{0} = {1}, v{0} = {2}::round(raw{0});\n",
                       number(id), expression, type_of(id));
  }
  return fmt::format("const float v{} = {}::round({});\n", number(id), type_of(id), expression);
}

bool KernelWriter::stores_unrounded(ir::NodeId id) const {
  return multiplies(graph_, segment()) && graph_[id].type.dtype != DType::F32 &&
         !is_view(graph_[id].op) && std::ranges::binary_search(segment().stored, id);
}

KernelSource KernelWriter::finish(std::string_view config, std::string_view body) {
  std::string bounds = fmt::to_string(threads_of(kernel_.tile));
  if (kernel_.resident_blocks > 0) bounds += fmt::format(", {}", kernel_.resident_blocks);
  std::string launch = "the plan's number of blocks";
  if (kernel_.shared_bytes > 0) {
    launch += fmt::format(", in clusters of {}, with {} bytes of dynamic shared memory",
                          kernel_.cluster, kernel_.shared_bytes);
  }
  source_.name = kernel_.name;
  if (naming_ == Naming::OfKernel) source_.name.erase(source_.name.rfind('_'));
  const bool has_maps = std::ranges::any_of(source_.arguments, is_tensor_map);
  source_.text = fmt::format(
      R"(namespace qfuse::device::{name}_parts {{

struct Config {{
{config}}};

struct Arguments {{
{fields}}};

// Launch: {launch}.
extern "C" __global__ void __launch_bounds__({bounds}) {name}({in_place}const Arguments args) {{
{faults}{body}}}

}}  // namespace qfuse::device::{name}_parts
)",
      fmt::arg("name", source_.name), fmt::arg("config", config), fmt::arg("fields", fields_),
      fmt::arg("bounds", bounds), fmt::arg("launch", launch), fmt::arg("faults", fault_report_),
      fmt::arg("in_place", has_maps ? "__grid_constant__ " : ""), fmt::arg("body", body));
  source_.native_conversions = kernel_.native_conversions;
  return std::move(source_);
}

}  // namespace qfuse::codegen
