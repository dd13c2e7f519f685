// Decodes the matmul operands that a kernel does not take as they are stored.
#pragma once

#include <map>

#include "core/base.cuh"
#include "ir/graph.hpp"

namespace qfuse::plan {

// Of a matmul's operands, as far as they are quantized. Each needs more workspace than the last.
// Padded is Both, and then zeros that make K fit the tensor cores.
enum class Decoded { Neither, X, Both, Padded };

// The copy engine takes rows of whole lines.
inline std::int64_t padded_depth(std::int64_t k) {
  return device::round_up(k, device::kLineBytes / 2);
}

using Decodings = std::map<ir::NodeId, Decoded>;  // for each matmul

// Puts a dequantize before those operands. Global scales are left to the epilogue, so NVFP4 and MX
// are exact in 16 bits.
ir::Graph with_decoded_operands(const ir::Graph& graph, const Decodings& decodings);

// The operand as the user gave it. A matmul must apply its global scale, if it has one.
const ir::Node& scaled_source(const ir::Graph& graph, ir::NodeId operand);

}  // namespace qfuse::plan
