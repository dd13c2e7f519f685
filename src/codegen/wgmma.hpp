// Spells out the wgmma instruction for one width, because inline PTX cannot loop over operands.
#pragma once

#include <string>

#include "qfuse/dtype.hpp"

namespace qfuse::codegen {

// The member `start_product` of a kernel's Config.
std::string define_wgmma(int tokens, DType activation);

}  // namespace qfuse::codegen
