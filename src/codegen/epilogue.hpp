// The math that follows a matmul's products, in the matmul's own kernel.
#pragma once

#include "codegen/kernel_writer.hpp"

namespace qfuse::codegen {

// Declares `epilogue`, which runtime_kernels/matmul/epilogue.cuh describes.
std::string declare_epilogue(KernelWriter& writer);

}  // namespace qfuse::codegen
