// Chooses among the decoders in runtime_kernels/decode/.
#pragma once

#include "codegen/kernel_writer.hpp"

namespace qfuse::codegen {

// A type in terms of `Format` and `Activation`, for the kernel's tile.
std::string decoder_type(KernelWriter& writer, const std::optional<Format>& format,
                         DType activation);

}  // namespace qfuse::codegen
