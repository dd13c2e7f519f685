// The device types and objects that stand for a quantized tensor.
#pragma once

#include "codegen/kernel_writer.hpp"

namespace qfuse::codegen {

std::string format_type(KernelWriter& writer, const ir::Type& quantized);

// An expression that gives each group's global scale.
std::string global_scales(KernelWriter& writer, const ir::Node& quantized);

// An expression for the layout of the scales of a quantized node, or of one that moves scales.
// Grouped scales need declare_groups.
std::string scale_layout(KernelWriter& writer, const ir::Node& node);

// Declares `Groups` and `load_groups`, for the segment's grouped node.
std::string declare_groups(KernelWriter& writer);

// A declaration of `name` as a QuantizedView of the node.
std::string declare_view(KernelWriter& writer, std::string_view name, ir::NodeId quantized);

}  // namespace qfuse::codegen
