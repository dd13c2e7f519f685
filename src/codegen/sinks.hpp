#pragma once

#include "codegen/kernel_writer.hpp"

namespace qfuse::codegen {

// Declares `sink`, for a row-wise kernel's anchor.
std::string declare_sink(KernelWriter& writer);

// The body of the kernel that nests statistics. The one before summed tiles of `summed_elements`.
std::string nest_body(KernelWriter& writer, int summed_elements);

}  // namespace qfuse::codegen
