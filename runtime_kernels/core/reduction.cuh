// What a reduction computes. Values are always joined as a balanced tree over their positions,
// padded with the identity, so a sum has the same bits for every tile and on the CPU.
#pragma once

#include "ptx/scalar.cuh"

namespace qfuse::device {

// Each has its op's name in the IR.
namespace op {

struct RowSum {
  static QFUSE_DEVICE float identity() { return -0.0F; }
  static QFUSE_DEVICE float join(float a, float b) { return add_rn(a, b); }
  static QFUSE_DEVICE float finish(float joined, int /*count*/) { return joined; }
};

struct RowMean : RowSum {
  static QFUSE_DEVICE float finish(float joined, int count) {
    return div_rn(joined, static_cast<float>(count));
  }
};

struct RowMax : RowSum {
  static QFUSE_DEVICE float identity() { return from_bits(0xFF800000U); }
  static QFUSE_DEVICE float join(float a, float b) { return max_nan(a, b); }
};

struct RowMin : RowSum {
  static QFUSE_DEVICE float identity() { return -RowMax::identity(); }
  static QFUSE_DEVICE float join(float a, float b) { return -max_nan(-a, -b); }
};

}  // namespace op

template <class Op, class T, int Size>
QFUSE_DEVICE T reduce_array(Array<T, Size> values) {
  if constexpr (Size == 1) {
    return values[0];
  } else {
    Array<T, ceil_div(Size, 2)> pairs;
    QFUSE_UNROLL
    for (int i = 0; i < Size; i += 2) {
      pairs[i / 2] = i + 1 < Size ? Op::join(values[i], values[i + 1]) : values[i];
    }
    return reduce_array<Op>(pairs);
  }
}

// Builds the tree from subtrees of one size, which come in order.
template <class Op>
class RunningReduction {
 public:
  QFUSE_DEVICE void add(float subtree) {
    int level = 0;
    for (; (count_ >> level & 1U) != 0; ++level) subtree = Op::join(levels_[level], subtree);
    levels_[level] = subtree;
    ++count_;
  }

  QFUSE_DEVICE float result() const {
    float joined = Op::identity();
    for (int level = 0; count_ >> level != 0; ++level) {
      if ((count_ >> level & 1U) != 0) joined = Op::join(levels_[level], joined);
    }
    return joined;
  }

 private:
  Array<float, 32> levels_;
  u64 count_ = 0;
};

}  // namespace qfuse::device
