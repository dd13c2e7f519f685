// What the emulated driver puts into a tensor map. No includes, so that kernels compile quickly.
#pragma once

namespace qfuse::emulator {

// Of bytes, in three dimensions, with the 128-byte swizzle.
struct TensorMap {
  const unsigned char* data;
  unsigned long long sizes[3];
  unsigned long long strides[2];
  unsigned box[3];
};

}  // namespace qfuse::emulator
