// Decodes the matmul operands that a kernel does not take as they are stored.
#pragma once

#include <map>

#include "ir/graph.hpp"

namespace qfuse::plan {

// Of a matmul's operands, as far as they are quantized. Each needs more workspace than the last.
enum class Decoded { Neither, X, Both };

using Decodings = std::map<ir::NodeId, Decoded>;  // for each matmul

// Puts a dequantize before those operands. Global scales are left to the epilogue, so NVFP4 and MX
// are exact in 16 bits.
ir::Graph with_decoded_operands(const ir::Graph& graph, const Decodings& decodings);

// The node whose global scale, if it has one, a matmul must apply for this operand.
const ir::Node& scaled_source(const ir::Graph& graph, ir::NodeId operand);

}  // namespace qfuse::plan
