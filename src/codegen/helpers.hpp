#pragma once

#include "codegen/kernel_writer.hpp"

namespace qfuse::codegen {

// The body of the kernel of a segment that is a helper.
std::string helper_body(KernelWriter& writer, const plan::RowwiseTile& tile);

}  // namespace qfuse::codegen
