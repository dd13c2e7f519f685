// Where the element that belongs to the flat index `i` of a kernel's shape lies in memory.
#pragma once

#include "codegen/kernel_writer.hpp"

namespace qfuse::codegen {

// The index into a dense value of `shape`, which may be broadcast.
std::string broadcast_index(KernelWriter& writer, const Shape& shape);

// These two are for a plain value that the kernel loads, or a view that it computes.

// An expression for the element, in its own type.
std::string stored_element(KernelWriter& writer, ir::NodeId id);

// An expression for the elements of `chunk`, which has `size` of them.
std::string load_chunk(KernelWriter& writer, ir::NodeId id, int size);

}  // namespace qfuse::codegen
