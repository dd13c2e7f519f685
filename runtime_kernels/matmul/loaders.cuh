// The two ways to fill a stage. The first kThreads of the filling threads take part.
#pragma once

#include "matmul/share.cuh"
#include "matmul/stage.cuh"

namespace qfuse::device {

// Through the copy engine. A box of weights is one line wide, and one of activations a stage.
template <class Config>
struct BoxLoader {
  static constexpr int kThreads = 1;
  static constexpr int kMatrices = Config::tile().weights.count;

  const TensorMap* x;
  Array<const TensorMap*, kMatrices> weights;

  QFUSE_DEVICE void set_up() const {
    prefetch_map(*x);
    QFUSE_UNROLL
    for (int matrix = 0; matrix < kMatrices; ++matrix) prefetch_map(*weights[matrix]);
  }

  QFUSE_DEVICE void prefetch(const Share<Config>& share, u32 k) const {
    for_each_box(k, [&](const TensorMap& map, int byte, int /*place*/) {
      prefetch_box(map, byte, share.first_row, 0);
    });
  }

  QFUSE_DEVICE void request(const Share<Config>& share, u32 k, Stage<Config>& stage,
                            Barrier& filled) const {
    constexpr int kWeightBytes = kMatrices * kLines * Share<Config>::kMostRows * kLineBytes;
    arrive_expecting(filled, kWeightBytes + sizeof(stage.activations));
    copy_box</*Streamed=*/false>(&stage.activations, *x, 0, static_cast<int>(share.first_token),
                                 k / kLineK, filled);
    // Weights that nobody reads again must not push out what the next kernel has prefetched.
    for_each_box(k, [&](const TensorMap& map, int byte, int place) {
      copy_box<Config::kOneTokenBlock>(stage.weights.bytes + place, map, byte, share.first_row, 0,
                                       filled);
    });
  }

  QFUSE_DEVICE void finish() const {}

 private:
  static constexpr int kLines = Config::tile().weight_lines();
  static constexpr int kMatrixRows = Config::tile().n;

  template <class Visit>
  QFUSE_DEVICE void for_each_box(u32 k, Visit visit) const {
    QFUSE_UNROLL
    for (int i = 0; i < kMatrices * kLines; ++i) {
      const int byte = i % kLines * kLineBytes;
      visit(*weights[i / kLines], k / 8 * Stage<Config>::kBits + byte,
            Stage<Config>::Weights::offset(i / kLines * kMatrixRows, byte));
    }
  }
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
    copy_rows<16, Stage<Config>::kTokens>(stage.activations, 0, x, 2 * (Config::kK + x_row_gap),
                                          share.first_token, share.tokens, k);
    QFUSE_UNROLL
    for (int matrix = 0; matrix < kMatrices; ++matrix) {
      copy_rows<kBits, kMatrixRows>(stage.weights, matrix * kMatrixRows, weights[matrix],
                                    i64{Config::kK} * kBits / 8, share.first_row, share.rows, k);
    }
    arrive_after_copies(filled);
  }

  QFUSE_DEVICE void finish() const { wait_for_copies(); }

 private:
  static constexpr int kMatrixRows = Config::tile().n;
  static constexpr int kFirstThread = Config::tile().multiplying_threads();

  // Eight lanes take a line.
  template <int Bits, int MostRows, int Rows, int Lines>
  static QFUSE_DEVICE void copy_rows(Lined<Rows, Lines>& target, int first_place, const void* data,
                                     i64 pitch, i64 first_row, int rows, u32 k) {
    constexpr int kPass = kThreads / 8;
    const u32 thread = thread_index() - kFirstThread;
    const u32 byte = thread % 8 * 16;
    const int row = thread / 8;
    const u32 start = target.offset(first_place + row, byte);
    const u32 first_byte = k / 8 * Bits + byte;
    const u8* const source = static_cast<const u8*>(data) + (first_row + row) * pitch + first_byte;
    QFUSE_UNROLL
    for (int i = 0; i < ceil_div(MostRows, kPass) * Lines; ++i) {
      const int more_rows = i / Lines * kPass;
      const int more_bytes = i % Lines * kLineBytes;
      copy_async_if<16>(
          row + more_rows < rows && Share<Config>::has_depth(k + (byte + more_bytes) * 8 / Bits),
          target.bytes + target.moved(start, more_rows, more_bytes),
          source + more_rows * pitch + more_bytes);
    }
  }
};

}  // namespace qfuse::device
