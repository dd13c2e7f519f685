// x W^T on the fp32 cores, for what tensor cores cannot take: f32 operands, and any K.
#pragma once

#include "matmul/epilogue.cuh"
#include "matmul/schedule.cuh"
#include "rowwise/quantized_view.cuh"

namespace qfuse::device {

// Reads plain weights as a QuantizedView reads quantized ones.
template <class T>
struct FloatView {
  const T* data;

  template <int Size>
  struct Loaded {
    Stored<T, Size> stored;
    QFUSE_DEVICE const Stored<T, Size>& decode() const { return stored; }
  };

  QFUSE_DEVICE float operator[](u64 index) const { return widen(data[index]); }

  template <class C>
  QFUSE_DEVICE Loaded<C::kSize> load(C chunk) const {
    return {load_consecutive(data, chunk, SameIndex{})};
  }
};

// Config: kGroups, kN, kK, kTokens (per thread block), kWarps and kWarpRows. Lanes split K.
template <class Config>
class SimtMatmul {
 public:
  template <class Activation, class View, int Matrices, class Schedule, class Epilogue>
  static QFUSE_DEVICE void run(const Activation* x, i64 x_row_gap,
                               const Array<View, Matrices>& matrices, const Schedule& schedule,
                               Epilogue epilogue) {
    if (!schedule.load() || block_index() >= schedule.count()) return;
    const Patch patch = schedule[block_index()];
    const i64 pitch = Config::kK + x_row_gap;
    const Part<Activation> part{x + patch.first_token * pitch, pitch, patch.tokens,
                                (patch.row_block * Config::kWarps + warp_index()) * kRows,
                                patch.group};
    if (part.first_row >= Config::kN) return;

    Array<Array<float, Matrices>, kRows> products{};
    QFUSE_UNROLL
    for (int matrix = 0; matrix < Matrices && patch.group < Config::kGroups; ++matrix) {
      const Array<float, kRows> sums = kTokens <= 4 && part.tokens == 1
                                           ? multiply<1>(part, matrices[matrix])
                                           : multiply<kTokens>(part, matrices[matrix]);
      QFUSE_UNROLL
      for (int row = 0; row < kRows; ++row) products[row][matrix] = sums[row];
    }
    const i64 token = patch.first_token + lane_index();
    const auto factors = epilogue.factors(patch.group, 1.0F);
    QFUSE_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const int row = part.first_row + i;
      if (lane_index() < part.tokens && row < Config::kN) {
        epilogue.store(token * Config::kN + row,
                       array_of(epilogue.compute(token, row, products[i], factors,
                                                 epilogue.fetch(token, row, patch.group))));
      }
    }
  }

 private:
  static constexpr int kTokens = Config::kTokens;
  static constexpr int kRows = Config::kWarpRows;

  // With any other K, rows start in the middle of words, and lanes take single elements.
  static constexpr int kChunk = Config::kK % 8 == 0 ? 8 : 1;
  static constexpr int kPass = kWarpSize * kChunk;
  static constexpr int kPassesTogether = kTokens > 4 ? 1 : ceil_div(4, kRows) * 2;

  template <int Tokens>
  using Sums = Array<Array<float, Tokens>, kRows>;

  // What one warp multiplies.
  template <class Activation>
  struct Part {
    const Activation* x;
    i64 pitch;
    int tokens;
    int first_row;
    int group;
  };

  // Lane t gets the products of token t.
  template <int Tokens, class Activation, class View>
  static QFUSE_DEVICE Array<float, kRows> multiply(const Part<Activation>& part,
                                                   const View& weights) {
    Sums<Tokens> sums{};
    constexpr int kWholeK = Config::kK / (kPassesTogether * kPass) * (kPassesTogether * kPass);
    QFUSE_NO_UNROLL
    for (int k = 0; k < kWholeK; k += kPassesTogether * kPass) {
      add_passes<kPassesTogether, Fit::Whole>(sums, part, weights, k);
    }
    QFUSE_NO_UNROLL
    for (int k = kWholeK; k < Config::kK; k += kPass) {
      add_passes<1, Fit::WholeOrNone>(sums, part, weights, k);
    }
    Array<float, kRows> products{};
    QFUSE_UNROLL
    for (int i = 0; i < kRows * Tokens; ++i) {
      const float sum = reduce_lanes<kWarpSize>(sums[i / Tokens][i % Tokens], add_rn);
      if (lane_index() == i % Tokens) products[i / Tokens] = sum;
    }
    return products;
  }

  // All weights are requested before the first is decoded.
  template <int Passes, Fit ChunkFit, int Tokens, class Activation, class View>
  static QFUSE_DEVICE void add_passes(Sums<Tokens>& sums, const Part<Activation>& part,
                                      const View& weights, int first_k) {
    const auto chunk_of = [&](int pass, i64 row_start) {
      const int k = first_k + pass * kPass + lane_index() * kChunk;
      return Chunk<kChunk, ChunkFit>::at(row_start + k, Config::kK - k);
    };
    Array<decltype(load(weights, chunk_of(0, 0))), Passes * kRows> loaded;
    QFUSE_UNROLL
    for (int i = 0; i < Passes * kRows; ++i) {
      const i64 row = part.group * Config::kN + lesser(part.first_row + i % kRows, Config::kN - 1);
      loaded[i] = load(weights, chunk_of(i / kRows, row * Config::kK));
    }
    QFUSE_UNROLL
    for (int pass = 0; pass < Passes; ++pass) {
      Array<Array<float, kChunk>, kRows> decoded;
      QFUSE_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto values = loaded[pass * kRows + row].decode();
        QFUSE_UNROLL
        for (int i = 0; i < kChunk; ++i) decoded[row][i] = values[i];
      }
      if (!chunk_of(pass, 0).has(0)) continue;
      // Tokens that do not exist repeat the last, so that no branch keeps the loads apart.
      QFUSE_UNROLL
      for (int token = 0; token < Tokens; ++token) {
        const auto chunk = chunk_of(pass, lesser(token, part.tokens - 1) * part.pitch);
        const auto x = load(FloatView<Activation>{part.x}, chunk).decode();
        QFUSE_UNROLL
        for (int i = 0; i < kRows * kChunk; ++i) {
          float& sum = sums[i / kChunk][token];
          sum = fma_rn(x[i % kChunk], decoded[i / kChunk][i % kChunk], sum);
        }
      }
    }
  }

  struct Single {
    float value;
    QFUSE_DEVICE Array<float, 1> decode() const { return {{value}}; }
  };

  template <class View, class C>
  static QFUSE_DEVICE auto load(const View& view, C chunk) {
    if constexpr (kChunk == 1) {
      return Single{chunk.has(0) ? view[chunk.first] : 0.0F};
    } else {
      return view.load(chunk);
    }
  }
};

}  // namespace qfuse::device
