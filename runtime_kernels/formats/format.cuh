// What all formats share. Kernels and the CPU reference use a format through these members:
//
//   Code       the 4-bit element: values(), kFirstInHighNibble, kExactMultiple, cells(), encode()
//   Scale      how a block's scale is stored
//   kBlock     elements per block
//   scaling()  a block's largest magnitude -> BlockScaling
//   step()     a stored scale -> what an element's value is multiplied by
//   decode()   an element's value and its step -> the number it stands for
#pragma once

#include "core/fault.cuh"
#include "core/floats.cuh"

namespace qfuse::device {

inline constexpr int kCodesPerWord = 8;

template <class Scale>
struct BlockScaling {
  Scale stored;
  float factor;   // takes an input to the range of the codes
  u32 code_mask;  // zero where the codes would be meaningless
};

// The second-level scale. It multiplies when encoding.
struct GlobalScale {
  float value = 1.0F;
  float inverse = 1.0F;
};

QFUSE_DEVICE GlobalScale checked_global_scale(float value, Fault* status) {
  const float inverse = rcp_rn(value);
  if (!(value > 0.0F && is_finite(value) && is_finite(inverse))) *status = Fault::GlobalScale;
  return {value, inverse};
}

template <class Code>
QFUSE_TABLE Array<float, 16> kCodeValues = Code::values();

template <class Code>
QFUSE_TABLE Array<u32, kWarpSize> kCodeCells = Code::cells();

// The code of element `index` in a little-endian run of packed bytes.
template <class Code>
QFUSE_DEVICE int code_in(u32 packed, int index) {
  return static_cast<int>(packed >> (4 * (Code::kFirstInHighNibble ? index ^ 1 : index))) & 15;
}

}  // namespace qfuse::device
