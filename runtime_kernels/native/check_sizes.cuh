// What the host and the kernel of check.cuh share.
#pragma once

#include "core/base.cuh"

namespace qfuse::device {

inline constexpr int kNativeCheckBlocks = 8;
inline constexpr int kNativeCheckThreads = 64;
inline constexpr int kNativeCheckers = kNativeCheckBlocks * kNativeCheckThreads;

struct NativeCheckMemory {
  Array<Words<12>, kNativeCheckers> scratch;  // every other one is aligned to 32 bytes
  Array<bool, kNativeCheckers> agreed;
};

}  // namespace qfuse::device
