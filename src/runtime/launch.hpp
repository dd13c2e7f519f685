#pragma once

#include "plan/plan.hpp"
#include "runtime/driver.hpp"

namespace qfuse::runtime {

// `arguments` is the kernel's one parameter. The device must be current.
void launch(CUfunction function, const plan::LaunchShape& shape, void* arguments, CUstream stream,
            bool dependent);

}  // namespace qfuse::runtime
