#include "ir/typing.hpp"

#include <algorithm>
#include <cmath>

#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "layout/swizzle.cuh"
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

void require_ungrouped_quantized(const Type& type, std::string_view what) {
  if (!type.format || type.format->layout == ScaleLayout::Grouped) {
    fail("{} is {}; it must be quantized, with linear or swizzled scales", what, describe(type));
  }
}

std::int64_t fixed_size(const Dim& dim, std::string_view what) {
  if (!dim.is_fixed() || dim.constant < 1 || dim.constant > kMaxIndexedSize) {
    fail("{} is {}; it must be a fixed size from 1 to 2^30", what, describe(dim));
  }
  return dim.constant;
}

void check_size(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    fail("shape {} has {} dimensions; allowed: up to {}", describe(shape), shape.size(), kMaxRank);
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
      type.shape[0].constant < 1 || type.shape[0].constant > kMaxGroups) {
    fail("offsets are {}; they must be i32[E], with a fixed E from 1 to {}", describe(type),
         kMaxGroups);
  }
  if (!node.output_offsets) return;
  const Type& output = graph[*node.output_offsets].type;
  if (output.dtype != type.dtype || output.shape != type.shape) {
    fail("output offsets are {}; they must be {}, like the offsets", describe(output),
         describe(type));
  }
}

void check_global_scale(const Graph& graph, const Node& node, Format format) {
  if (!qfuse::info(format).has_global_scale) fail("{} has no global scale", name_of(format.kind));
  const Node& scale = graph[*node.global_scale];
  const std::int64_t groups = graph.group_count(node);
  if (scale.type.dtype != DType::F32 ||
      (fixed_count(scale.type.shape) != 1 && scale.type.shape != Shape{groups})) {
    fail("the global scale is {}; allowed: f32[1]{}", describe(scale.type),
         groups > 1 ? fmt::format(", or f32[{}] with one for each group", groups) : "");
  }
  if (scale.op == Op::Constant && !(scale.constant > 0 && std::isfinite(1 / scale.constant))) {
    fail("the global scale is {}; it must be positive, with a finite inverse", scale.constant);
  }
}

Type quantized_type(const Graph& graph, const Node& node, const Shape& shape) {
  if (!node.type.format) fail("the format is missing");
  Format format = *node.type.format;
  if (node.op == Op::GroupedQuantize) {
    format.layout = ScaleLayout::Grouped;
    check_offsets(graph, node);
  } else if (format.layout == ScaleLayout::Grouped) {
    fail("only grouped_block_quantize makes grouped scales; allowed: linear, swizzled");
  }
  check_format(format);
  if (qfuse::info(format).blocks_stay_in_rows) {
    if (shape.empty()) fail("{} needs at least one dimension, not a scalar", name_of(format.kind));
    if (fixed_size(shape.back(), "K") % format.block != 0) {
      fail("K is {}; {} needs a multiple of {}", shape.back().constant, name_of(format.kind),
           format.block);
    }
  }
  if (format.layout != ScaleLayout::Linear && shape.size() != 2) {
    fail("the shape is {}; {} scales need [rows, K]", describe(shape), name_of(format.layout));
  }
  if (node.global_scale) check_global_scale(graph, node, format);
  return {DType::U8, shape, format};
}

Type input_type(const Graph& graph, const Node& node) {
  for (const Dim& dim : node.type.shape) {
    if (!dim.is_fixed() && dim.constant != 0) {
      fail("the size {} is derived; an input takes numbers and plain names", describe(dim));
    }
  }
  return node.type.format ? quantized_type(graph, node, node.type.shape) : node.type;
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

Type matmul_type(const Node& node, const Type& x, const Type& weight) {
  require_float(x, "x");
  require_ungrouped_quantized(weight, "the weight");
  if (weight.shape.size() != 2) fail("the weight is {}; it must be [N, K]", describe(weight));
  fixed_size(weight.shape[0], "the weight's N");
  const std::int64_t depth = fixed_size(weight.shape[1], "the weight's K");
  if (x.shape.empty() || x.shape.back() != weight.shape[1]) {
    fail("x is {}, but the weight {} has K = {}; x must be [..., {}]", describe(x),
         describe(weight.shape), depth, depth);
  }
  Shape shape = x.shape;
  shape.back() = weight.shape[0];
  return {requested_float(node), shape};
}

void check_operand_roles(const Node& node) {
  if (node.operands.size() != info(node.op).arity) {
    fail("got {} operands; it takes {}", node.operands.size(), info(node.op).arity);
  }
  const bool quantized = is_quantize(node.op) || (node.op == Op::Input && node.type.format);
  if (!quantized && node.global_scale) fail("it takes no global scale");
  const bool grouped = node.op == Op::GroupedQuantize || node.op == Op::GroupScales;
  if (!grouped && (node.offsets || node.output_offsets)) fail("it takes no offsets");
}

Type result_type(const Graph& graph, const Node& node) {
  const auto operand = [&](int i) -> const Type& { return graph[node.operands[i]].type; };
  switch (node.op) {
    case Op::Input: return input_type(graph, node);
    case Op::Constant:
      if (!std::isfinite(node.constant)) fail("the value is {}; it must be finite", node.constant);
      return {DType::F32};
    case Op::GlobalScale: require_float(operand(0), "the input"); return {DType::F32, {1}};
    case Op::Quantize:
    case Op::GroupedQuantize:
      require_float(operand(0), "the input");
      return quantized_type(graph, node, operand(0).shape);
    case Op::Dequantize:
      require_ungrouped_quantized(operand(0), "the input");
      return {requested_float(node), operand(0).shape};
    case Op::GroupScales: return grouped_scales_type(graph, node, operand(0));
    case Op::Matmul: return matmul_type(node, operand(0), operand(1));
    default: return pointwise_type(graph, node);
  }
}

}  // namespace

Type checked_type(const Graph& graph, const Node& node) {
  try {
    check_operand_roles(node);
    Type type = result_type(graph, node);
    check_size(type.shape);
    return type;
  } catch (const Error& error) {
    if (node.op == Op::Input) fail("input '{}': {}", node.name, error.what());
    fail("{}: {}", info(node.op).name, error.what());
  }
}

}  // namespace qfuse::ir
