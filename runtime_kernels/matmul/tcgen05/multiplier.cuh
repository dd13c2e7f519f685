// One thread starts all products. The weights are the A operand, so that few tokens waste little.
#pragma once

#include "matmul/tcgen05/descriptors.cuh"
#include "matmul/tcgen05/pipeline.cuh"

namespace qfuse::device {

template <class Config>
class Tcgen05Multiplier {
 public:
  QFUSE_DEVICE explicit Tcgen05Multiplier(u32 tensor_memory) : base_(tensor_memory) {}

  template <class Schedule>
  QFUSE_DEVICE void run(const Schedule& schedule) {
    Pipeline::for_each_patch(schedule, [&](const Patch& patch) {
      if (!Pipeline::has_products(patch)) return;
      tokens_ = round_up(patch.tokens, 16);
      x_bands_ = Pipeline::token_bands(patch);
      sums_.wait_until_free();
      QFUSE_NO_UNROLL
      for (int step = 0; step < kLongSteps; step += 3) {
        QFUSE_UNROLL
        for (int i = 0; i < 3; ++i) multiply_stage<kLongMmaK>(step + i, first_long_byte(i));
      }
      QFUSE_NO_UNROLL
      for (int step = kLongSteps; step < Pipeline::kSteps; ++step) multiply_stage<kUsualK>(step, 0);
      arrive_after_multiplying(sums_.filled());
      sums_.advance();
    });
  }

 private:
  using Pipeline = Tcgen05Pipeline<Config>;
  using Stages = typename Pipeline::Stages;

  static QFUSE_CONSTEXPR Tcgen05Tile tile() { return Config::tile(); }

  static constexpr int kMatrices = tile().weights.count;
  static constexpr int kBits = tile().weights.bits;
  static constexpr int kScaleBlock = tile().weights.scale_block;
  static constexpr int kStageK = tile().k;
  static constexpr int kUsualK = 8 * kUsualMmaBytes / kBits;
  // What is left after the last three whole stages takes the usual instruction.
  static constexpr int kLongSteps = tile().mma_k == kLongMmaK ? Config::kK / (3 * kStageK) * 3 : 0;

  template <int K>
  QFUSE_DEVICE void multiply_stage(int step, int first_byte) {
    constexpr int kBytes = K * kBits / 8;
    stages_.wait_until_filled();
    QFUSE_UNROLL
    for (int atom = 0; atom < tile().band_atoms(); ++atom) {
      if (atom < Pipeline::atoms_in(step)) copy_atoms(stages_, atom, atom);
    }
    Stages next = stages_;
    next.advance();
    QFUSE_UNROLL
    for (int byte = first_byte; byte < kLineBytes; byte += kBytes) {
      const int k = step * kStageK + byte * 8 / kBits;
      if (Config::kK % kStageK != 0 && k >= Config::kK) break;
      const bool crosses = byte + kBytes > kLineBytes;
      if (crosses) {
        next.wait_until_filled();
        copy_atoms(next, 0, tile().band_atoms());
      }
      multiply<K>(byte, crosses ? next : stages_, k > 0);
    }
    arrive_after_multiplying(stages_.freed());
    stages_ = next;
  }

  // Each stage has its own columns, so no copy overwrites scales that a product may still read.
  QFUSE_DEVICE u32 band_columns(int band) const {
    return base_ + tile().band_column(stages_.slot(), band);
  }

  // The atoms of x's two bands take turns.
  QFUSE_DEVICE int x_atom_gap() const { return x_bands_ * kAtomTensorColumns; }

  QFUSE_DEVICE void copy_atoms(const Stages& from, int atom, int place) const {
    const auto source = [&](int band) {
      return atom_descriptor(shared_address(&from.stage()) + tile().band_offset(band) +
                             atom * kAtomBytes);
    };
    QFUSE_UNROLL
    for (int matrix = 0; matrix < kMatrices; ++matrix) {
      copy_atom(band_columns(matrix) + place * kAtomTensorColumns, source(matrix));
    }
    const u32 x_columns = band_columns(kMatrices) + place * x_atom_gap();
    copy_atom(x_columns, source(kMatrices));
    if (x_bands_ > 1) copy_atom(x_columns + kAtomTensorColumns, source(kMatrices + 1));
  }

  template <int K>
  QFUSE_DEVICE void multiply(int byte, const Stages& rest, bool adds) const {
    const auto lines = [&](int offset) {
      const u32 start = shared_address(&stages_.stage()) + offset + byte;
      if (K != kLongMmaK) return lines_descriptor(start);
      return continued_lines_descriptor(start, shared_address(&rest.stage()) + offset);
    };
    const int scale = byte * 8 / kBits / greater(int{kScaleBlock}, 1);
    const u32 instruction = instruction_descriptor(tile().weights, Config::Activation::kIsBf16,
                                                   {tokens_, K, scale % kAtomColumns});
    QFUSE_UNROLL
    for (int matrix = 0; matrix < kMatrices; ++matrix) {
      start_multiplication<kBits, kScaleBlock>(
          {base_ + tile().sum_column(sums_.slot(), matrix), lines(matrix * tile().n * kLineBytes),
           lines(tile().x_offset()), instruction,
           scale_address(band_columns(matrix), scale, kAtomTensorColumns),
           scale_address(band_columns(kMatrices), scale, x_atom_gap()), adds});
    }
  }

  u32 base_;
  Stages stages_;
  typename Pipeline::Sums sums_;
  int tokens_ = 0;
  int x_bands_ = 1;
};

}  // namespace qfuse::device
