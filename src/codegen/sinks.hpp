#pragma once

#include "codegen/kernel_writer.hpp"

namespace qfuse::codegen {

// Declares `sink`, for a row-wise kernel's anchor.
std::string declare_sink(KernelWriter& writer);

}  // namespace qfuse::codegen
