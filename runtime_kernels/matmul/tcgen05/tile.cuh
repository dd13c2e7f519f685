// The sizes that follow from a tile of the tcgen05 kernel. The planner and the kernel share them.
#pragma once

#include "layout/swizzle.cuh"

namespace qfuse::device {

inline constexpr int kTensorLanes = 128;    // of tensor memory; each sums one weight row
inline constexpr int kTensorColumns = 512;  // of 32 bits
inline constexpr int kAtomTensorColumns = kAtomBytes / kWarpSize / 4;
inline constexpr int kLowBoxTokens = 32;
inline constexpr int kUsualMmaBytes = 32;  // of a row, in one instruction
inline constexpr int kLongMmaK = 96;       // sm_103 has it for FP4

// x and the weights have the same element.
struct Tcgen05Operands {
  int count;  // matrices that multiply the same x
  int bits;
  int scale_block;  // 0 for 16-bit floats
};

struct Tcgen05Tile {
  int m;             // tokens of a patch
  int n;             // weight rows of a patch, of each matrix
  int k;             // depth of one stage, which has one line of each row
  int mma_k;         // depth of one instruction
  int stages;        // in shared memory
  int accumulators;  // with two, one is stored while the other is summed
  Tcgen05Operands weights;

  static constexpr int blocks_per_sm = 1;

  // Four warps store, one loads, and one multiplies.
  QFUSE_CONSTEXPR int threads() const { return kTensorLanes + 2 * kWarpSize; }
  QFUSE_CONSTEXPR int cluster() const { return 1; }
  QFUSE_CONSTEXPR int row_blocks(int all_rows) const { return ceil_div(all_rows, n); }

  // A band is 128 rows of scales. Each matrix has one, and the tokens have the rest.
  QFUSE_CONSTEXPR int bands() const { return weights.count + ceil_div(m, kAtomRows); }
  QFUSE_CONSTEXPR int band_atoms() const {
    return weights.scale_block == 0 ? 0 : k / weights.scale_block / kAtomColumns;
  }

  // A stage holds the matrices, x, and the bands.
  QFUSE_CONSTEXPR int x_offset() const { return weights.count * n * kLineBytes; }
  QFUSE_CONSTEXPR int band_offset(int band) const {
    return x_offset() + m * kLineBytes + band * band_atoms() * kAtomBytes;
  }
  QFUSE_CONSTEXPR int stage_bytes() const { return round_up(band_offset(bands()), 8 * kLineBytes); }
  QFUSE_CONSTEXPR int barrier_offset() const { return stages * stage_bytes(); }
  QFUSE_CONSTEXPR int address_offset() const {
    return barrier_offset() + 2 * (stages + accumulators) * 8;
  }
  QFUSE_CONSTEXPR int shared_bytes(int /*depth*/) const { return address_offset() + 4; }

  // Tensor memory holds the sums, and then each stage's scales. A long instruction may reach into
  // the next stage, so a band then also has that stage's first atom.
  QFUSE_CONSTEXPR int sum_column(int accumulator, int matrix) const {
    return (accumulator * weights.count + matrix) * m;
  }
  QFUSE_CONSTEXPR int band_column(int stage, int band) const {
    const int atoms = band_atoms() + (mma_k == kLongMmaK ? 1 : 0);
    return sum_column(accumulators, 0) + (stage * bands() + band) * atoms * kAtomTensorColumns;
  }
  QFUSE_CONSTEXPR int tensor_columns() const {
    return next_power_of_two(greater(band_column(stages, 0), 32));
  }
};

}  // namespace qfuse::device
