// The two ways to fill a stage. The first kThreads of the filling threads take part.
#pragma once

#include "matmul/share.cuh"
#include "matmul/stage.cuh"
#include "matmul/weight_boxes.cuh"

namespace qfuse::device {

// Through the copy engine. A box of activations is a whole stage.
template <class Config>
struct BoxLoader {
  static constexpr int kThreads = 1;

  const TensorMap* x;
  WeightBoxes<Config> weights;

  QFUSE_DEVICE void set_up() const {
    prefetch_map(*x);
    weights.set_up();
  }

  QFUSE_DEVICE void prefetch(const Share<Config>& share, u32 k) const {
    weights.prefetch(share.first_row, k);
  }

  QFUSE_DEVICE void request(const Share<Config>& share, u32 k, Stage<Config>& stage,
                            Barrier& filled) const {
    constexpr int kBoxes = WeightBoxes<Config>::kMatrices * WeightBoxes<Config>::kLines;
    arrive_expecting(filled,
                     kBoxes * Share<Config>::kMostRows * kLineBytes + sizeof(stage.activations));
    copy_box</*Streamed=*/false>(&stage.activations, *x, 0, static_cast<int>(share.first_token),
                                 k / kLineK, filled);
    weights.request(0, share.first_row, k, stage.weights, 0, filled);
  }

  QFUSE_DEVICE void finish() const {}
};

// Through cp.async, for GPUs without a copy engine and for a K that is no multiple of 64.
template <class Config>
struct PieceLoader {
  static constexpr int kThreads = Config::tile().filling_threads();
  static constexpr int kMatrices = Config::tile().weights.count;

  const void* x;
  i64 x_row_gap;
  Array<const void*, kMatrices> weights;

  QFUSE_DEVICE void set_up() const {}
  QFUSE_DEVICE void prefetch(const Share<Config>& /*share*/, u32 /*k*/) const {}

  QFUSE_DEVICE void request(const Share<Config>& share, u32 k, Stage<Config>& stage,
                            Barrier& filled) const {
    constexpr int kBits = Stage<Config>::kBits;
    const u32 thread = thread_index() - kFirstThread;
    const auto has_depth = [](u32 depth) { return Share<Config>::has_depth(depth); };
    copy_rows<kThreads, 16, Stage<Config>::kTokens>(
        stage.activations, 0, {x, 2 * (Config::kK + x_row_gap), share.first_token, share.tokens}, k,
        thread, has_depth);
    QFUSE_UNROLL
    for (int matrix = 0; matrix < kMatrices; ++matrix) {
      copy_rows<kThreads, kBits, kMatrixRows>(
          stage.weights, matrix * kMatrixRows,
          {weights[matrix], i64{Config::kK} * kBits / 8, share.first_row, share.rows}, k, thread,
          has_depth);
    }
    arrive_after_copies(filled);
  }

  QFUSE_DEVICE void finish() const { wait_for_copies(); }

 private:
  static constexpr int kMatrixRows = Config::tile().n;
  static constexpr int kFirstThread = Config::tile().multiplying_threads();
};

}  // namespace qfuse::device
