// How wgmma is told where its B operand lies in shared memory.
#pragma once

#include "ptx/warpgroup.cuh"

namespace qfuse::device {

// For swizzled lines that begin at a multiple of 1024 bytes.
class Descriptor {
 public:
  QFUSE_DEVICE explicit Descriptor(const void* lines)
      : start_(shared_address(lines) / 16 & 0x3FFFU) {}

  QFUSE_DEVICE u64 at(u32 byte) const {
    constexpr u32 kSwizzled = 1U << 30;
    constexpr u32 kNextEightRows = 8 * kLineBytes / 16;
    return join_words(start_ + byte / 16, kSwizzled | kNextEightRows);
  }

 private:
  u32 start_;
};

}  // namespace qfuse::device
