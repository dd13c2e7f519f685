// The public way to build a graph.
#include "qfuse/ops.hpp"

#include "ir/graph.hpp"
#include "support/fail.hpp"

namespace qfuse {
namespace {

using ir::Node;
using ir::NodeHandle;
using ir::NodeId;
using ir::Op;
using ir::Type;

const Node& node_of(const NodeHandle& handle) {
  if (!handle.graph) fail("a value was used before it was assigned");
  return (*handle.graph)[handle.id];
}

NodeId id_in(const std::shared_ptr<ir::Graph>& graph, const NodeHandle& handle) {
  const Node& node = node_of(handle);
  if (handle.graph != graph) fail("the value {} belongs to another fusion", describe(node.type));
  return handle.id;
}

std::optional<NodeId> id_in(const NodeHandle& other, const std::optional<Value>& value) {
  if (!value) return {};
  return id_in(other.graph, value->node);
}

NodeHandle add_to(const std::shared_ptr<ir::Graph>& graph, Node node) {
  return {graph, graph->add(std::move(node))};
}

// Adds `node` with `first` as its first operand.
NodeHandle apply(const NodeHandle& first, Node node) {
  node.operands.insert(node.operands.begin(), id_in(first.graph, first));
  return add_to(first.graph, std::move(node));
}

Node grouped_node(Op op, Type type, const NodeHandle& other, const Value& offsets,
                  const GroupedOptions& options) {
  return {.op = op,
          .type = std::move(type),
          .global_scale = id_in(other, options.global_scale),
          .offsets = id_in(other, offsets),
          .output_offsets = id_in(other, options.output_offsets),
          .convention = options.convention};
}

Node matmul_node(Op op, const Factor& x, const Factor& weight, std::optional<DType> dtype) {
  return {.op = op,
          .operands = {id_in(x.node.graph, weight.node)},
          .type = {dtype.value_or(usual_product_dtype(node_of(x.node).type))}};
}

// x with its columns in the order of the weight's.
NodeHandle in_order_of(const Factor& weight, const Factor& x) {
  if (!weight.reordering) return x.node;
  const Type& rows = node_of(x.node).type;
  const Type& stored = node_of(weight.node).type;
  // A gather would hide a wrong K from the matmul, which says so best.
  if (rows.shape.empty() || rows.shape.back() != stored.shape.back()) return x.node;
  return gather_columns({x.node}, weight.reordering->order).node;
}

Value binary(Op op, const Operand& a, const Operand& b) {
  const Value* value = std::get_if<Value>(&a.content);
  if (value == nullptr) value = std::get_if<Value>(&b.content);
  if (value == nullptr) fail("{}: both operands are numbers; one must be a value", info(op).name);
  node_of(value->node);
  const std::shared_ptr<ir::Graph>& graph = value->node.graph;
  const auto id_of = [&](const Operand& operand) {
    const float* const number = std::get_if<float>(&operand.content);
    return number != nullptr ? graph->add({.op = Op::Constant, .constant = *number})
                             : id_in(graph, std::get<Value>(operand.content).node);
  };
  return {add_to(graph, {.op = op, .operands = {id_of(a), id_of(b)}})};
}

}  // namespace

DType Value::dtype() const { return node_of(node).type.dtype; }
Shape Value::shape() const { return node_of(node).type.shape; }
Format Quantized::format() const { return node_of(node).type.format.value(); }
Shape Quantized::shape() const { return node_of(node).type.shape; }

Fusion::Fusion() : graph_(std::make_shared<ir::Graph>()) {}
Fusion::Fusion(ir::Graph graph) : graph_(std::make_shared<ir::Graph>(std::move(graph))) {}

Value Fusion::input(std::string name, DType dtype, Shape shape) {
  return {add_to(graph_, {.type = {dtype, std::move(shape)}, .name = std::move(name)})};
}

Quantized Fusion::input(std::string name, Format format, Shape shape,
                        const std::optional<Value>& global_scale) {
  return {add_to(graph_, {.type = {.shape = std::move(shape), .format = format},
                          .global_scale = id_in(NodeHandle{graph_}, global_scale),
                          .name = std::move(name)})};
}

Value Fusion::constant(float value) {
  return {add_to(graph_, {.op = Op::Constant, .constant = value})};
}

void Fusion::output(std::string name, const Value& value) {
  graph_->add_output(std::move(name), id_in(graph_, value.node));
}

void Fusion::output(std::string name, const Quantized& value) {
  graph_->add_output(std::move(name), id_in(graph_, value.node));
}

Value operator+(const Operand& a, const Operand& b) { return binary(Op::Add, a, b); }
Value operator-(const Operand& a, const Operand& b) { return binary(Op::Sub, a, b); }
Value operator*(const Operand& a, const Operand& b) { return binary(Op::Mul, a, b); }
Value operator/(const Operand& a, const Operand& b) { return binary(Op::Div, a, b); }
Value maximum(const Operand& a, const Operand& b) { return binary(Op::Maximum, a, b); }
Value minimum(const Operand& a, const Operand& b) { return binary(Op::Minimum, a, b); }

Value cast(const Value& x, DType dtype) {
  return {apply(x.node, {.op = Op::Cast, .type = {dtype}})};
}
Value operator-(const Value& x) { return {apply(x.node, {Op::Neg})}; }
Value abs(const Value& x) { return {apply(x.node, {Op::Abs})}; }
Value relu(const Value& x) { return {apply(x.node, {Op::Relu})}; }
Value exp(const Value& x) { return {apply(x.node, {Op::Exp})}; }
Value tanh(const Value& x) { return {apply(x.node, {Op::Tanh})}; }
Value sqrt(const Value& x) { return {apply(x.node, {Op::Sqrt})}; }
Value rsqrt(const Value& x) { return {apply(x.node, {Op::Rsqrt})}; }
Value sigmoid(const Value& x) { return {apply(x.node, {Op::Sigmoid})}; }
Value silu(const Value& x) { return {apply(x.node, {Op::Silu})}; }
Value gelu(const Value& x) { return {apply(x.node, {Op::Gelu})}; }
Value gelu_tanh(const Value& x) { return {apply(x.node, {Op::GeluTanh})}; }

Value row_sum(const Value& x) { return {apply(x.node, {Op::RowSum})}; }
Value row_mean(const Value& x) { return {apply(x.node, {Op::RowMean})}; }
Value row_max(const Value& x) { return {apply(x.node, {Op::RowMax})}; }
Value row_min(const Value& x) { return {apply(x.node, {Op::RowMin})}; }

Value rms_norm(const Value& x, const Value& weight, double epsilon) {
  const Value wide = cast(x, DType::F32);
  const Value mean_square = row_mean(wide * wide);
  return cast(wide * rsqrt(mean_square + epsilon), x.dtype()) * weight;
}

Value slice(const Value& x, std::int64_t begin, std::int64_t end) {
  return {apply(x.node, {.op = Op::Slice, .begin = begin, .end = end})};
}

std::vector<Value> split(const Value& x, int parts) {
  const Shape shape = x.shape();
  if (parts < 1 || shape.empty() || !shape.back().is_fixed() ||
      shape.back().constant % parts != 0) {
    fail("split: the last size of {} must be a fixed multiple of the {} parts", ir::describe(shape),
         parts);
  }
  const std::int64_t width = shape.back().constant / parts;
  std::vector<Value> slices;
  slices.reserve(parts);
  for (int part = 0; part < parts; ++part) {
    slices.push_back(slice(x, part * width, (part + 1) * width));
  }
  return slices;
}

Value gather(const Value& x, const Value& indices) {
  return {apply(x.node, {.op = Op::Gather, .operands = {id_in(x.node.graph, indices.node)}})};
}

Value gather_columns(const Value& x, const Value& indices) {
  return {
      apply(x.node, {.op = Op::GatherColumns, .operands = {id_in(x.node.graph, indices.node)}})};
}

Quantized quantize(const Value& x, Format format, const QuantizeOptions& options) {
  return {apply(x.node, {.op = Op::Quantize,
                         .type = {.format = format},
                         .global_scale = id_in(x.node, options.global_scale),
                         .nested_offset = id_in(x.node, options.nested_offset)})};
}

Value dequantize(const Quantized& x, DType dtype) {
  const Value stored{apply(x.node, {.op = Op::Dequantize, .type = {dtype}})};
  return x.reordering ? gather_columns(stored, x.reordering->places) : stored;
}

Quantized grouped_block_quantize(const Value& x, Format format, const Value& offsets,
                                 const GroupedOptions& options) {
  return {apply(x.node,
                grouped_node(Op::GroupedQuantize, {.format = format}, x.node, offsets, options))};
}

Quantized grouped_input(std::string name, Format format, Shape shape, const Value& offsets,
                        const GroupedOptions& options) {
  Node node = grouped_node(Op::Input, {.shape = std::move(shape), .format = format}, offsets.node,
                           offsets, options);
  node.name = std::move(name);
  return {add_to(offsets.node.graph, std::move(node))};
}

Value preprocess_grouped_scales(const Value& scales, const Value& offsets,
                                const std::optional<Value>& output_offsets,
                                OffsetConvention convention) {
  return {apply(scales.node, grouped_node(Op::GroupScales, {}, scales.node, offsets,
                                          {{}, output_offsets, convention}))};
}

Value matmul(const Factor& x, const Factor& weight, std::optional<DType> dtype) {
  return {apply(in_order_of(weight, x), matmul_node(Op::Matmul, x, weight, dtype))};
}

Value grouped_matmul(const Factor& x, const Factor& weight, const Value& offsets,
                     const GroupedMatmulOptions& options) {
  Node node = matmul_node(Op::GroupedMatmul, x, weight, options.dtype);
  node.offsets = id_in(x.node, offsets);
  node.bias = id_in(x.node, options.bias);
  const Node& rows = node_of(x.node);
  node.convention = options.convention.value_or(rows.offsets == node.offsets && rows.type.format
                                                    ? rows.convention
                                                    : OffsetConvention::Starts);
  return {apply(in_order_of(weight, x), std::move(node))};
}

}  // namespace qfuse
