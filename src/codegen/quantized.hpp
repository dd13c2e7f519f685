// The device types and objects that stand for a quantized tensor.
#pragma once

#include "codegen/kernel_writer.hpp"

namespace qfuse::codegen {

std::string format_type(KernelWriter& writer, const ir::Type& quantized);

// An expression that gives each group's global scale.
std::string global_scales(KernelWriter& writer, const ir::Node& quantized);

// Two arguments: where the scales are, and the zero points.
std::string scales_and_zero_points(KernelWriter& writer, ir::NodeId quantized);

// An expression for the layout of the scales of a quantized node. Grouped scales need
// declare_groups.
std::string scale_layout(KernelWriter& writer, const ir::Node& node);

// The ExpertGroups of a node with offsets.
std::string groups_type(const ir::Graph& graph, const ir::Node& node, int padding);

// Declares `Groups` and `load_groups`, for the segment's grouped node.
std::string declare_groups(KernelWriter& writer);

// An expression for a QuantizedView of the node.
std::string view_of(KernelWriter& writer, ir::NodeId quantized, std::string global_scales);

// Declares view<number>, for the operand of a dequantize.
std::string declare_view(KernelWriter& writer, ir::NodeId dequantize);

}  // namespace qfuse::codegen
