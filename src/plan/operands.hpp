// Decodes the matmul operands that a kernel does not take as they are stored.
#pragma once

#include "ir/graph.hpp"
#include "qfuse/options.hpp"

namespace qfuse::plan {

// Puts a dequantize before each quantized x, and under the strategy "dequantize" before each
// quantized weight. Global scales are left to the epilogue, so NVFP4 and MX are exact in 16 bits.
ir::Graph with_decoded_operands(const ir::Graph& graph, const CompileOptions& options);

// The node whose global scale, if it has one, a matmul must apply for this operand.
const ir::Node& scaled_source(const ir::Graph& graph, ir::NodeId operand);

}  // namespace qfuse::plan
