// The math that follows a matmul's products, in the matmul's own kernel.
#pragma once

#include "codegen/kernel_writer.hpp"

namespace qfuse::codegen {

// Declares `fetch`, which loads what one output needs besides its products, and `epilogue`.
// The products still lack their weights' global scales.
std::string declare_epilogue(KernelWriter& writer);

}  // namespace qfuse::codegen
