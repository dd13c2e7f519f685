// What all formats share. Kernels and the CPU reference use a format through these members:
//
//   Code           the element: kBits, kFirstInHighNibble, cells(), encode(), and up to four bits
//                  values(), else decode()
//   Scale          how a block's scale is stored
//   kHasZeroPoint  whether a block also stores the code that stands for zero: a ZeroPoint, which
//                  is a byte or a float. zero_value() gives the value of that code
//   scaling()      a block's Peaks and the global scale -> BlockScaling
//   step()         a stored scale and the global scale -> what an element's value is multiplied by
//   decode()       an element's value and its step -> the number it stands for
//
// The global scale multiplies when encoding. It is 1 for the formats that have none.
#pragma once

#include "core/floats.cuh"

namespace qfuse::device {

template <class Scaling, int Block>
struct Blocked : Scaling {
  static constexpr int kBlock = Block;
};

template <class Code>
inline constexpr int kCodesPerWord = 32 / Code::kBits;

// How far a block reaches above and below zero; NaN if it holds one. Without a zero point only
// the magnitudes count, and `up` is the largest.
struct Peaks {
  float up;
  float down;
};

// Works on the bits: NaN then stays the largest, a GPU takes three at once, and a CPU uses vectors.
template <bool BothSides>
class PeakFinder {
 public:
  QFUSE_DEVICE void add(float x) {
    positive_ = greater(positive_, static_cast<i32>(to_bits(x)));
    negative_ = greater(negative_, to_bits(x));
  }

  QFUSE_DEVICE Peaks peaks() const {
    const u32 up = positive_;
    const u32 down = negative_ - kSignBit;
    return {from_bits(BothSides ? up : greater(up, down)), from_bits(BothSides ? down : 0)};
  }

 private:
  static constexpr u32 kSignBit = 0x80000000U;
  i32 positive_ = 0;
  u32 negative_ = kSignBit;
};

template <class Scale, class Factor = float, class ZeroPoint = u8>
struct BlockScaling {
  Scale stored;
  Factor factor;  // takes an input to the range of the codes
  u32 code_mask;  // zero where the codes would be meaningless
  ZeroPoint zero_point{};
};

// What most formats have in common.
struct PlainScaling {
  using ZeroPoint = u8;
  static constexpr bool kHasZeroPoint = false;
  static QFUSE_DEVICE float decode(float value, float step) { return mul_rn(value, step); }
};

// What most codes have in common.
template <int Bits>
struct PlainCode {
  static constexpr int kBits = Bits;
  static constexpr bool kFirstInHighNibble = false;
  static constexpr bool kConverts = false;  // if so, decode_in() and f16_pair_in() need no table
  static QFUSE_CONSTEXPR Array<u32, 1> cells() { return {}; }
};

// Finite and positive, with a finite inverse.
QFUSE_DEVICE bool is_usable_global_scale(float scale) {
  return scale > 0x1p-128F && scale <= kLargestFloat;
}

template <class Code>
QFUSE_TABLE decltype(Code::values()) kCodeValues = Code::values();

// The table that a code's encode() looks up.
template <class Code>
QFUSE_TABLE decltype(Code::cells()) kCodeCells = Code::cells();

// The code of element `index` in a little-endian run of packed bytes.
template <class Code>
QFUSE_DEVICE int code_in(u32 packed, int index) {
  const int place = Code::kFirstInHighNibble ? index ^ 1 : index;
  return static_cast<int>(packed >> (Code::kBits * place)) & ((1 << Code::kBits) - 1);
}

// Gives a code's value. Kernels that decode whole chunks have a faster one.
template <class Code>
struct CodeValues {
  QFUSE_DEVICE float operator[](int code) const {
    if constexpr (Code::kBits <= 4) {
      return kCodeValues<Code>[code];
    } else {
      return Code::decode(static_cast<u8>(code));
    }
  }
};

// The number that a code stands for.
template <class Format, class Values>
QFUSE_DEVICE float decoded(int code, [[maybe_unused]] typename Format::ZeroPoint zero_point,
                           float step, const Values& values) {
  if constexpr (Format::kHasZeroPoint) {
    return Format::decode(add_rn(values[code], -Format::zero_value(zero_point)), step);
  } else {
    return Format::decode(values[code], step);
  }
}

}  // namespace qfuse::device
