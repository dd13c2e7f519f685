#include <array>

#include "formats/dispatch.hpp"
#include "formats/dtypes.hpp"
#include "formats/faults.hpp"
#include "ir/binding.hpp"
#include "qfuse/reference.hpp"
#include "reference/math.hpp"
#include "reference/quantize.hpp"
#include "support/parallel.hpp"

namespace qfuse {
namespace reference {
namespace {

using ir::Buffer;
using ir::Node;
using ir::NodeId;
using ir::Op;

class Evaluator {
 public:
  Evaluator(const ir::Graph& graph, const HostTensors& inputs, Sizes sizes)
      : graph_(graph), sizes_(std::move(sizes)), slots_(graph.size()) {
    for (const ir::Port& port : graph.input_ports())
      slot(port.buffer).given = &inputs.at(port.name);
  }

  HostTensors run() {
    const std::vector<bool> live = graph_.live_nodes();
    const std::vector<NodeId> last_user = last_users(live);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!live[id]) continue;
      evaluate(id);
      for (const NodeId operand : graph_[id].operands) {
        if (last_user[operand] == id && !graph_.is_output(operand)) slots_[operand].clear();
      }
    }
    HostTensors outputs;
    for (const ir::Port& port : graph_.output_ports()) {
      outputs.emplace(port.name, std::move(slot(port.buffer).computed));
    }
    return outputs;
  }

 private:
  struct Slot {
    const HostTensor* given = nullptr;
    HostTensor computed;
  };

  // Named operands have none, as they are read by way of the values that they belong to.
  std::vector<NodeId> last_users(const std::vector<bool>& live) const {
    std::vector<NodeId> users(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!live[id]) continue;
      for (const NodeId operand : graph_[id].operands)
        users[operand] = std::max(users[operand], id);
      for (const ir::NamedOperand& named : ir::kNamedOperands) {
        if (const auto operand = graph_[id].*named.member) users[*operand] = graph_.size();
      }
    }
    return users;
  }

  Slot& slot(Buffer buffer) { return slots_[buffer.node][buffer.part]; }

  const HostTensor& tensor(Buffer buffer) {
    const Slot& found = slot(buffer);
    return found.given != nullptr ? *found.given : found.computed;
  }

  const HostTensor* optional_tensor(std::optional<NodeId> id) {
    return id ? &tensor({*id}) : nullptr;
  }
  Extents shape_of(NodeId id) const { return ir::resolve(graph_[id].type.shape, sizes_); }

  HostTensor& allocate(Buffer buffer) {
    Extents shape;
    graph_.shape_of(buffer, sizes_, shape);
    return slot(buffer).computed = HostTensor(graph_.dtype_of(buffer), shape);
  }

  void store(NodeId id, std::span<const float> values) {
    slot({id}).computed = HostTensor::from_floats(graph_[id].type.dtype, shape_of(id), values);
  }

  ScalePlaces swizzled_places(const Node& node) {
    const Extents shape = ir::resolve(graph_.unpadded_shape(node), sizes_);
    ScalePlaces places(shape.end()[-2], graph_.scale_columns(node),
                       shape.size() == 3 ? shape[0] : 1);
    if (node.offsets) {
      places.split(tensor({*node.offsets}), optional_tensor(node.output_offsets), node.convention);
    }
    return places;
  }

  Encoding encoding_of(const Node& node) {
    Encoding encoding{*node.type.format, block_size(node.type)};
    if (encoding.format.layout != ScaleLayout::Linear) {
      encoding.places = swizzled_places(node);
    } else if (graph_.has_many_global_scales(node)) {
      encoding.places = ScalePlaces(ir::Graph::matrix_blocks(node));
    }
    if (node.global_scale) encoding.global_scales = tensor({*node.global_scale}).to_floats();
    return encoding;
  }

  FloatReader reader_of(NodeId id) { return {tensor({id}).dtype(), tensor({id}).bytes()}; }

  void store_quantized(NodeId id) {
    const Node& node = graph_[id];
    WrittenParts parts;
    for (const Part part : parts_of(*node.type.format)) parts[part] = allocate({id, part}).bytes();
    std::optional<float> nested_offset;
    if (node.nested_offset) nested_offset = tensor({*node.nested_offset}).to_floats()[0];
    quantize(reader_of(node.operands[0]), encoding_of(node), nested_offset, parts);
  }

  // Of a stack of matrices, only those that `experts` has rows for need a usable global scale.
  void decode(NodeId id, const FloatWriter& values, const ScalePlaces& experts = {}) {
    ReadParts parts;
    for (const Part part : parts_of(*graph_[id].type.format))
      parts[part] = tensor({id, part}).bytes();
    Encoding encoding = encoding_of(graph_[id]);
    std::vector<float>& scales = encoding.global_scales;
    for (std::size_t i = 0; i < scales.size() && scales.size() > 1; ++i) {
      if (!experts.has_rows(i)) scales[i] = 1;
    }
    dequantize(parts, encoding, values);
  }

  std::vector<float> floats_of(NodeId id, const ScalePlaces& experts = {}) {
    if (!graph_[id].type.format) return tensor({id}).to_floats();
    std::vector<float> values(element_count(shape_of(id)));
    decode(id, {DType::F32, std::as_writable_bytes(std::span(values))}, experts);
    return values;
  }

  void group_scales(NodeId id) {
    const HostTensor& linear = tensor({graph_[id].operands[0]});
    const ScalePlaces places = swizzled_places(graph_[id]);
    const std::span<std::byte> grouped = allocate({id}).bytes();
    for (std::int64_t i = 0; i < std::ssize(linear.bytes()); ++i) {
      if (const auto place = places.of_block(i)) grouped[place->offset] = linear.bytes()[i];
    }
  }

  std::span<const std::int32_t> checked_indices(const Node& gather, std::int64_t count) {
    const auto indices = elements_of<std::int32_t>(tensor({gather.operands[1]}).bytes());
    if (std::ranges::any_of(indices, [&](std::int32_t i) { return i < 0 || i >= count; })) {
      throw_if_faulty(device::Fault::GatherIndex);
    }
    return indices;
  }

  void copy_view(NodeId id) {
    const Node& node = graph_[id];
    const HostTensor& source = tensor({node.operands[0]});
    const std::span<std::byte> view = allocate({id}).bytes();
    const std::size_t size = size_of(source.dtype());
    const std::size_t row_bytes = shape_of(id).back() * size;
    if (view.empty()) return;
    std::span<const std::int32_t> rows;
    std::span<const std::int32_t> columns;
    if (node.op == Op::Gather) rows = checked_indices(node, source.shape()[0]);
    if (node.op == Op::GatherColumns) columns = checked_indices(node, source.shape().back());
    parallel_ranges(view.size() / row_bytes, row_bytes, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        const std::int64_t first = (rows.empty() ? row : rows[row]) * source.shape().back();
        const std::byte* const from = &source.bytes()[(first + node.begin) * size];
        std::byte* to = &view[row * row_bytes];
        if (columns.empty()) std::copy_n(from, row_bytes, to);
        for (const std::int32_t column : columns) to = std::copy_n(from + column * size, size, to);
      }
    });
  }

  float global_scale(const Node& node) {
    const FloatReader x = reader_of(node.operands[0]);
    if (!node.offsets) return nvfp4_global_scale(x, x.size());
    const Extents shape = shape_of(node.operands[0]);
    const std::int64_t end = elements_of<std::int32_t>(tensor({*node.offsets}).bytes()).back();
    return nvfp4_global_scale(x, std::clamp<std::int64_t>(end, 0, shape[0]) * shape[1]);
  }

  std::vector<float> reduced(const Node& node) {
    const HostTensor& x = tensor({node.operands[0]});
    const std::vector<float> values = x.to_floats();
    const std::int64_t columns = x.shape().back();
    std::vector<float> results(values.size() / columns);
    parallel_ranges(std::ssize(results), columns, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        results[row] = reduce(node.op, std::span(values).subspan(row * columns, columns));
      }
    });
    return results;
  }

  std::vector<float> grouped_products(const Node& node) {
    const std::vector<float> x = floats_of(node.operands[0]);
    const std::vector<float> bias = node.bias ? floats_of(*node.bias) : std::vector<float>{};
    const std::int64_t rows = shape_of(node.operands[0])[0];
    const std::int64_t n = shape_of(node.operands[1])[1];
    const std::int64_t k = shape_of(node.operands[1])[2];
    ScalePlaces places(rows, 1);
    places.split(tensor({*node.offsets}), nullptr, node.convention);
    const std::vector<float> weights = floats_of(node.operands[1], places);
    std::vector<float> products(rows * n);
    for (const device::Group& group : places.groups()) {
      const std::vector<float> part =
          matmul(std::span(x).subspan(group.first_row * k, group.rows() * k),
                 std::span(weights).subspan(group.index * n * k, n * k), k);
      for (std::int64_t i = 0; i < std::ssize(part); ++i) {
        products[group.first_row * n + i] =
            node.bias ? part[i] + bias[group.index * n + i % n] : part[i];
      }
    }
    return products;
  }

  void evaluate(NodeId id) {
    const Node& node = graph_[id];
    switch (node.op) {
      case Op::Input: return;
      case Op::Constant: return store(id, std::array{node.constant});
      case Op::GlobalScale: return store(id, std::array{global_scale(node)});
      case Op::Quantize:
      case Op::GroupedQuantize: return store_quantized(id);
      case Op::Slice:
      case Op::Gather:
      case Op::GatherColumns: return copy_view(id);
      case Op::Dequantize:
        return decode(node.operands[0], {node.type.dtype, allocate({id}).bytes()});
      case Op::GroupScales: return group_scales(id);
      case Op::Matmul:
        return store(id, matmul(floats_of(node.operands[0]), floats_of(node.operands[1]),
                                shape_of(node.operands[1])[1]));
      case Op::GroupedMatmul: return store(id, grouped_products(node));
      default:
        if (is_reduction(node.op)) return store(id, reduced(node));
        std::vector<const HostTensor*> operands;
        operands.reserve(node.operands.size());
        for (const NodeId operand : node.operands) operands.push_back(&tensor({operand}));
        return store(id, pointwise(node.op, operands, shape_of(id)));
    }
  }

  const ir::Graph& graph_;
  Sizes sizes_;
  std::vector<std::map<Part, Slot>> slots_;
};

}  // namespace
}  // namespace reference

HostTensors evaluate(const Fusion& fusion, const HostTensors& inputs, const Sizes& sizes) {
  const ir::Graph& graph = fusion.graph();
  ir::check_sizes(graph, sizes);
  const Tensors views = ir::views_of(inputs);
  return reference::Evaluator(graph, inputs, ir::bind(graph, views, nullptr, sizes).sizes).run();
}

}  // namespace qfuse
