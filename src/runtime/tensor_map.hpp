#pragma once

#include "codegen/codegen.hpp"
#include "runtime/memory_map.hpp"

namespace qfuse::runtime {

// Writes the copy engine's description of a tensor to `target`, which is aligned like CUtensorMap.
void encode_tensor_map(void* target, const codegen::TensorMap& map, const MemoryMap& memory,
                       std::int64_t tokens);

}  // namespace qfuse::runtime
