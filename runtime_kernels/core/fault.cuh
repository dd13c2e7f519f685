// Faults that only the device can see. A kernel stores one in the program's status word.
#pragma once

#include "core/base.cuh"

namespace qfuse::device {

enum class Fault : u32 { None, InputOffsets, OutputOffsets, GlobalScale };

}  // namespace qfuse::device
