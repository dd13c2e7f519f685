// The two ways to fill a stage of x or of weights. Rings::kLoadingThreads of one warp take part.
#pragma once

#include "matmul/large/job.cuh"
#include "matmul/large/rings.cuh"
#include "matmul/weight_boxes.cuh"

namespace qfuse::device {

// Through the copy engine, in boxes that are one line wide. Depths that do not exist are zeros.
template <class Config>
struct BoxFeed {
  const TensorMap* x;
  WeightBoxes<Config> weights;
  // Rows outside a tensor are slow to fill, so a last patch with fewer tokens has a lower box.
  const TensorMap* last_x = nullptr;

  QFUSE_DEVICE void set_up() const {
    prefetch_map(*x);
    if (last_x != nullptr) prefetch_map(*last_x);
    weights.set_up();
  }

  QFUSE_DEVICE void prefetch(const Job<Config>& job, u32 k) const {
    for_each_slice(job, [&](int row) { weights.prefetch(job.first_row + row, k); });
  }

  QFUSE_DEVICE void request(const Job<Config>& job, u32 k,
                            const typename Rings<Config>::Activations& ring) const {
    const bool is_whole = last_x == nullptr || job.tokens == kTokens;
    arrive_expecting(ring.filled(),
                     (is_whole ? kTokens : job.tokens) * kActivationLines * kLineBytes);
    const auto row = static_cast<int>(job.first_token);
    QFUSE_UNROLL
    for (int line = 0; line < kActivationLines; ++line) {
      u8* const target = ring.stage().bytes + line * kTokens * kLineBytes;
      const int byte = 2 * k + line * kLineBytes;
      if (kMulticast > 1 && is_whole) {
        const int first = Job<Config>::rank() * (kTokens / kMulticast);
        copy_box_to_cluster<kMulticast>(target + u32(first * kLineBytes), *x, byte, row + first,
                                        ring.filled());
      } else {
        copy_box</*Streamed=*/false>(target, is_whole ? *x : *last_x, byte, row, 0, ring.filled());
      }
    }
  }

  QFUSE_DEVICE void request(const Job<Config>& job, u32 k,
                            const typename Rings<Config>::Weights& ring) const {
    const int slices = ceil_div(greater(job.rows, 0), kSliceRows);
    arrive_expecting(ring.filled(), slices * u32{sizeof(ring.stage()) / kSlices});
    for_each_slice(job, [&](int row) {
      weights.request(job.group, job.first_row + row, k, ring.stage(), row, ring.filled());
    });
  }

 private:
  static constexpr int kTokens = Config::tile().m;
  static constexpr int kMulticast = Config::tile().multicast;
  static constexpr int kActivationLines = Config::tile().activation_lines();
  static constexpr int kSlices = Config::tile().slices();
  static constexpr int kSliceRows = Config::tile().slice_rows();

  template <class Visit>
  static QFUSE_DEVICE void for_each_slice(const Job<Config>& job, Visit visit) {
    QFUSE_UNROLL
    for (int row = 0; row < kSlices * kSliceRows; row += kSliceRows) {
      if (row < job.rows) visit(row);
    }
  }
};

// Through cp.async. Depths that do not exist keep stale bytes.
template <class Config>
struct PieceFeed {
  static constexpr int kMatrices = Config::tile().weights.count;

  const void* x;
  i64 x_row_gap;
  Array<const void*, kMatrices> weights;

  QFUSE_DEVICE void set_up() const {}

  QFUSE_DEVICE void request(const Job<Config>& job, u32 k,
                            const typename Rings<Config>::Activations& ring) const {
    copy<16, kTokens>(ring.stage(), 0,
                      {x, 2 * (Config::kK + x_row_gap), job.first_token, job.tokens}, k);
    arrive_after_copies(ring.filled());
  }

  QFUSE_DEVICE void request(const Job<Config>& job, u32 k,
                            const typename Rings<Config>::Weights& ring) const {
    constexpr int kBits = Config::Decoder::kBits;
    QFUSE_UNROLL
    for (int matrix = 0; matrix < kMatrices; ++matrix) {
      copy<kBits, kMatrixRows>(
          ring.stage(), matrix * kMatrixRows,
          {weights[matrix], i64{Config::kK} * kBits / 8, job.first_code_row(), job.rows}, k);
    }
    arrive_after_copies(ring.filled());
  }

 private:
  static constexpr int kTokens = Config::tile().m;
  static constexpr int kMatrixRows = Config::tile().n;

  template <int Bits, int Rows, class Stage>
  static QFUSE_DEVICE void copy(Stage& stage, int first_place, RowSource source, u32 k) {
    hide_from_compiler(source.pitch);  // or the loop would hold every address
    copy_rows<kWarpSize, Bits, Rows>(stage, first_place, source, k, lane_index(),
                                     [](u32 depth) { return Job<Config>::has_depth(depth); });
  }
};

}  // namespace qfuse::device
