#include "ir/typing.hpp"

#include <algorithm>
#include <cmath>

#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "formats/offsets.hpp"
#include "layout/offsets.cuh"
#include "support/fail.hpp"

namespace qfuse::ir {
namespace {

void require_float(const Type& type, std::string_view what) {
  if (!is_float(type.dtype)) fail("{} is {}; allowed: bf16, f16, f32", what, describe(type));
}

DType requested_float(const Node& node) {
  if (!is_float(node.type.dtype)) {
    fail("cannot give {}; allowed: bf16, f16, f32", name_of(node.type.dtype));
  }
  return node.type.dtype;
}

std::int64_t fixed_size(const Dim& dim, std::string_view what) {
  if (!dim.is_fixed() || dim.constant < 1 || dim.constant > kMaxIndexedSize) {
    fail("{} is {}; it must be a fixed size from 1 to 2^30", what, describe(dim));
  }
  return dim.constant;
}

void check_size(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    fail("shape {:.100} has {} dimensions; allowed: up to {}", describe(shape), shape.size(),
         kMaxRank);
  }
  Extents least;
  for (const Dim& dim : shape) least.push_back(dim.is_fixed() ? dim.constant : 1);
  element_count(least);
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t i = 0; i < shorter.size(); ++i) {
    Dim& dim = result[result.size() - shorter.size() + i];
    if (dim == Dim(1)) {
      dim = shorter[i];
    } else if (shorter[i] != dim && shorter[i] != Dim(1)) {
      fail("shapes {} and {} do not broadcast; sizes {} and {} must be equal, or one of them 1",
           describe(a), describe(b), describe(dim), describe(shorter[i]));
    }
  }
  return result;
}

Type pointwise_type(const Graph& graph, const Node& node) {
  std::optional<DType> dtype;
  Shape shape;
  for (const NodeId id : node.operands) {
    const Type& type = graph[id].type;
    require_float(type, "an operand");
    shape = broadcast(shape, type.shape);
    if (graph[id].op == Op::Constant) continue;
    dtype = !dtype || dtype == type.dtype ? type.dtype : DType::F32;
  }
  return {node.op == Op::Cast ? requested_float(node) : dtype.value_or(DType::F32), shape};
}

void check_offsets(const Graph& graph, const Node& node) {
  if (!node.offsets) fail("offsets are missing");
  const Type& type = graph[*node.offsets].type;
  if (type.dtype != DType::I32 || type.shape.size() != 1 || !type.shape[0].is_fixed() ||
      graph.group_count(node) < 1 || graph.group_count(node) > kMaxGroups) {
    fail("offsets are {}; they must be i32[E{}], with a fixed E from 1 to {}", describe(type),
         qfuse::info(node.convention).extra_entries() > 0 ? " + 1" : "", kMaxGroups);
  }
  if (!node.output_offsets) return;
  const Type& output = graph[*node.output_offsets].type;
  if (output.dtype != type.dtype || output.shape != type.shape) {
    fail("output offsets are {}; they must be {}, like the offsets", describe(output),
         describe(type));
  }
}

void check_global_scale(const Graph& graph, const Node& node, Format format, const Shape& shape) {
  if (!qfuse::info(format).has_global_scale()) fail("{} has no global scale", name_of(format.kind));
  const Node& scale = graph[*node.global_scale];
  const bool is_stack = shape.size() == 3 && fixed_count(shape);
  const std::int64_t groups = is_stack ? shape[0].constant : graph.group_count(node);
  if (scale.type.dtype != DType::F32 ||
      (fixed_count(scale.type.shape) != 1 && scale.type.shape != Shape{groups})) {
    fail("the global scale is {}; allowed: f32[1]{}", describe(scale.type),
         groups > 1 ? fmt::format(", or f32[{}] with one for each group", groups) : "");
  }
  if (scale.op == Op::Constant && !(scale.constant > 0 && std::isfinite(1 / scale.constant))) {
    fail("the global scale is {}; it must be positive, with a finite inverse", scale.constant);
  }
}

void check_nested_offset(const Type& offset, Format format) {
  if (!format.nested) fail("a nested offset needs a format with nested statistics");
  if (offset.dtype != DType::F32 || fixed_count(offset.shape) != 1) {
    fail("the nested offset is {}; it must be f32[1]", describe(offset));
  }
}

Type quantized_type(const Graph& graph, const Node& node, const Shape& shape, DType source) {
  if (!node.type.format) fail("the format is missing");
  Format format = *node.type.format;
  if (node.op == Op::GroupedQuantize || node.offsets || node.output_offsets) {
    format.layout = ScaleLayout::Grouped;
    check_offsets(graph, node);
  } else if (format.layout == ScaleLayout::Grouped) {
    fail(
        "only grouped_block_quantize and grouped_input give grouped scales; allowed: linear, "
        "swizzled");
  }
  check_format(format);
  if (qfuse::info(format).blocks_stay_in_rows()) {
    if (shape.empty()) fail("{} needs at least one dimension, not a scalar", name_of(format.kind));
    if (fixed_size(shape.back(), "K") % row_multiple(format) != 0) {
      fail("K is {}; {} needs a multiple of {}", shape.back().constant, name_of(format.kind),
           row_multiple(format));
    }
  }
  if (format.layout == ScaleLayout::Swizzled && shape.size() == 3) {
    const std::int64_t rows =
        device::round_up(fixed_size(shape[1], "a stack's N"), device::kAtomRows);
    if (fixed_size(shape[0], "a stack's E") * rows > kMaxIndexedSize) {
      fail("the shape is {}; swizzled scales may have 2^30 rows", describe(shape));
    }
  } else if (format.layout != ScaleLayout::Linear && shape.size() != 2) {
    fail("the shape is {}; {} scales need [rows, K]{}", describe(shape), name_of(format.layout),
         format.layout == ScaleLayout::Swizzled ? " or [E, N, K]" : "");
  }
  if (node.global_scale) check_global_scale(graph, node, format, shape);
  if (node.nested_offset) check_nested_offset(graph[*node.nested_offset].type, format);
  return {DType::U8, shape, for_source(format, source)};
}

Type input_type(const Graph& graph, const Node& node) {
  check_size(node.type.shape);
  for (const Dim& dim : node.type.shape) {
    if (dim.symbol.size() > kMaxSymbolBytes) {
      fail("the name of a size has {} bytes; allowed: up to {}", dim.symbol.size(),
           kMaxSymbolBytes);
    }
    if (!dim.is_fixed() && dim.constant != 0) {
      fail("the size {} is derived; an input takes numbers and plain names", describe(dim));
    }
  }
  return node.type.format ? quantized_type(graph, node, node.type.shape, DType::BF16) : node.type;
}

Type grouped_scales_type(const Graph& graph, const Node& node, const Type& scales) {
  if (scales.format || scales.dtype != DType::U8 || scales.shape.size() != 2) {
    fail("the scales are {}; they must be u8[rows, columns]", describe(scales));
  }
  check_offsets(graph, node);
  Dim rows = scales.shape[0];
  rows.constant = device::padded_row_capacity(rows.constant, graph.group_count(node));
  const std::int64_t columns = fixed_size(scales.shape[1], "the number of columns");
  return {DType::U8, {rows, device::round_up(columns, device::kAtomColumns)}};
}

void check_left_operand(const Graph& graph, const Node& node, const Node& x) {
  if (!x.type.format) return require_float(x.type, "x");
  if (!qfuse::info(*x.type.format).is_for_activations()) {
    fail("x is {}; allowed: bf16, f16, f32, nvfp4, mxfp4, mxfp8", describe(x.type));
  }
  const bool same_groups = x.offsets && x.offsets == node.offsets;
  if (same_groups && x.convention != node.convention) {
    fail("the offsets are read as '{}', but as '{}' for x", name_of(node.convention),
         name_of(x.convention));
  }
  if (graph.has_many_global_scales(x) && !same_groups) {
    fail("x has a global scale for each group, so it needs grouped_matmul with the same offsets");
  }
}

void check_experts(const Graph& graph, const Node& node, const Type& x, const Type& weight) {
  check_offsets(graph, node);
  const std::int64_t experts = graph.group_count(node);
  if (weight.shape[0] != Dim(experts)) {
    fail("the weight is {}, but the offsets have {} groups", describe(weight), experts);
  }
  if (experts * weight.shape[1].constant > kMaxIndexedSize) {
    fail("the weight is {}; E times N may be up to 2^30", describe(weight));
  }
  if (x.shape.size() != 2) fail("x is {}; it must be [M, K]", describe(x));
  if (!node.bias) return;
  const Type& bias = graph[*node.bias].type;
  require_float(bias, "the bias");
  if (const Shape shape{experts, weight.shape[1]}; bias.shape != shape) {
    fail("the bias is {}; it must be {}", describe(bias), describe(shape));
  }
}

Type matmul_type(const Graph& graph, const Node& node, const Type& x, const Type& weight) {
  check_left_operand(graph, node, graph[node.operands[0]]);
  if (weight.format ? weight.format->layout == ScaleLayout::Grouped : !is_float(weight.dtype)) {
    fail("the weight is {}; it must be floats, or quantized with linear or swizzled scales",
         describe(weight));
  }
  const bool is_grouped = node.op == Op::GroupedMatmul;
  if (weight.shape.size() != (is_grouped ? 3 : 2)) {
    fail("the weight is {}; it must be [{}N, K]", describe(weight), is_grouped ? "E, " : "");
  }
  const std::int64_t columns = fixed_size(weight.shape.end()[-2], "the weight's N");
  const std::int64_t depth = fixed_size(weight.shape.back(), "the weight's K");
  if (x.shape.empty() || x.shape.back() != weight.shape.back()) {
    fail("x is {}, but the weight {} has K = {}; x must be [..., {}]", describe(x),
         describe(weight.shape), depth, depth);
  }
  if (is_grouped) check_experts(graph, node, x, weight);
  Shape shape = x.shape;
  shape.back() = columns;
  return {requested_float(node), shape};
}

// The K of floats [..., K].
std::int64_t columns_of(const Type& x) {
  require_float(x, "x");
  if (x.shape.empty()) fail("x is a scalar; it must be [..., K]");
  return fixed_size(x.shape.back(), "K");
}

Type with_columns(Type x, std::int64_t columns) {
  x.shape.back() = columns;
  return x;
}

Type slice_type(const Node& node, const Type& x) {
  const std::int64_t columns = columns_of(x);
  if (node.begin < 0 || node.begin >= node.end || (node.end > columns && !node.pads)) {
    fail("the columns go from {} to {}; {} needs 0 <= begin < end <= {}", node.begin, node.end,
         describe(x), columns);
  }
  return with_columns(x, node.end - node.begin);
}

const Dim& index_count(const Type& indices) {
  if (indices.dtype != DType::I32 || indices.shape.size() != 1) {
    fail("the indices are {}; they must be i32[M]", describe(indices));
  }
  return indices.shape[0];
}

Type gather_type(const Type& x, const Type& indices) {
  const std::int64_t columns = columns_of(x);
  if (x.shape.size() != 2) fail("x is {}; it must be [rows, K]", describe(x));
  return {x.dtype, {index_count(indices), columns}};
}

Type global_scale_type(const Graph& graph, const Node& node, const Type& x) {
  require_float(x, "the input");
  if (node.offsets || node.output_offsets) {
    check_offsets(graph, node);
    if (!qfuse::info(node.convention).lists_last || node.output_offsets || x.shape.size() != 2 ||
        columns_of(x) % nvfp4().block != 0) {
      fail("it takes offsets only for rows of whole blocks, and only those that list the last end");
    }
  }
  return {DType::F32, {1}};
}

void check_operand_roles(const Node& node) {
  if (node.operands.size() != info(node.op).arity) {
    fail("got {} operands; it takes {}", node.operands.size(), info(node.op).arity);
  }
  const bool quantized = is_quantize(node.op) || (node.op == Op::Input && node.type.format);
  if (!quantized && node.global_scale) fail("it takes no global scale");
  if (node.op != Op::Quantize && node.nested_offset) fail("it takes no nested offset");
  if (node.op != Op::GroupedMatmul && node.bias) fail("it takes no bias");
  if (node.op == Op::GroupedMatmul && node.output_offsets) fail("it takes no output offsets");
  const bool may_group = (quantized && node.op != Op::Quantize) || node.op == Op::GroupScales ||
                         node.op == Op::GlobalScale || node.op == Op::GroupedMatmul;
  if (!may_group && (node.offsets || node.output_offsets)) fail("it takes no offsets");
}

// Their addresses become one expression.
void check_view_depth(const Graph& graph, const Node& node) {
  int depth = 0;
  for (const Node* view = &node; is_view(view->op); view = &graph[view->operands[0]]) ++depth;
  if (depth > kMaxViewDepth && !node.pads)
    fail("at most {} slices and gathers may follow one another", kMaxViewDepth);
}

Type result_type(const Graph& graph, const Node& node) {
  const auto operand = [&](int i) -> const Type& { return graph[node.operands[i]].type; };
  switch (node.op) {
    case Op::Input: return input_type(graph, node);
    case Op::Constant:
      if (!std::isfinite(node.constant)) fail("the value is {}; it must be finite", node.constant);
      return {DType::F32};
    case Op::GlobalScale: return global_scale_type(graph, node, operand(0));
    case Op::Quantize:
    case Op::GroupedQuantize:
      require_float(operand(0), "the input");
      return quantized_type(graph, node, operand(0).shape, operand(0).dtype);
    case Op::Dequantize:
      if (!operand(0).format) fail("the input is {}; it must be quantized", describe(operand(0)));
      return {requested_float(node), operand(0).shape};
    case Op::GroupScales: return grouped_scales_type(graph, node, operand(0));
    case Op::Matmul:
    case Op::GroupedMatmul: return matmul_type(graph, node, operand(0), operand(1));
    case Op::Slice: return slice_type(node, operand(0));
    case Op::Gather: return gather_type(operand(0), operand(1));
    case Op::GatherColumns:
      columns_of(operand(0));
      return with_columns(operand(0), fixed_size(index_count(operand(1)), "the number of indices"));
    default:
      if (is_pointwise(node.op)) return pointwise_type(graph, node);
      columns_of(operand(0));
      return with_columns(operand(0), 1);
  }
}

}  // namespace

Type checked_type(const Graph& graph, const Node& node) {
  try {
    check_operand_roles(node);
    check_view_depth(graph, node);
    Type type = result_type(graph, node);
    check_size(type.shape);
    return type;
  } catch (const Error& error) {
    if (node.op == Op::Input) fail("input '{}': {}", node.name, error.what());
    fail("{}: {}", info(node.op).name, error.what());
  }
}

}  // namespace qfuse::ir
