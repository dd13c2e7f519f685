// Packed weights as the copy engine reads them, in boxes that are one line wide.
#pragma once

#include "matmul/lined.cuh"

namespace qfuse::device {

template <class Config>
struct WeightBoxes {
  static constexpr int kMatrices = Config::tile().weights.count;
  static constexpr int kLines = Config::tile().weight_lines();

  using Stage = Lined<Config::tile().rows(), kLines>;

  Array<const TensorMap*, kMatrices> maps;

  QFUSE_DEVICE void set_up() const {
    QFUSE_UNROLL
    for (int matrix = 0; matrix < kMatrices; ++matrix) prefetch_map(*maps[matrix]);
  }

  QFUSE_DEVICE void prefetch(int first_row, u32 k) const {
    for_each_box(k, [&](const TensorMap& map, int byte, int /*place*/) {
      prefetch_box(map, byte, first_row);
    });
  }

  // Weights that nobody reads again must not push out what the next kernel has prefetched.
  QFUSE_DEVICE void request(int group, int first_row, u32 k, Stage& stage, int stage_row,
                            Barrier& filled) const {
    for_each_box(k, [&](const TensorMap& map, int byte, int place) {
      copy_box<Config::kOneTokenBlock>(stage.bytes + (stage_row * kLineBytes + place), map, byte,
                                       first_row, group, filled);
    });
  }

 private:
  static constexpr int kMatrixRows = Config::tile().n;

  template <class Visit>
  QFUSE_DEVICE void for_each_box(u32 k, Visit visit) const {
    QFUSE_UNROLL
    for (int i = 0; i < kMatrices * kLines; ++i) {
      const int byte = i % kLines * kLineBytes;
      visit(*maps[i / kLines], k / 8 * Config::Decoder::kBits + byte,
            Stage::offset(i / kLines * kMatrixRows, byte));
    }
  }
};

}  // namespace qfuse::device
