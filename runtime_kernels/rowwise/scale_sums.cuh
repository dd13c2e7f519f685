// The mean of a tensor's scales, for nested statistics. The quantize sums each of its tiles, and
// the kernel after it joins those sums.
#pragma once

#include "formats/nested.cuh"
#include "layout/passing_scales.cuh"
#include "rowwise/chunk.cuh"
#include "rowwise/quantizer.cuh"

namespace qfuse::device {

// The sum of `Count` values, or of the `left` that remain, by `Run` threads. It reads whole
// vectors, which the workspace has room for.
template <int Run, int Count>
QFUSE_DEVICE float sum_of_run(const F32* values, i64 left) {
  constexpr int kSize = lesser(Count, 4);
  constexpr int kThreads = lesser(Run, Count / kSize);
  constexpr int kPasses = Count / kSize / kThreads;
  const auto first_of = [](int pass) {
    return (pass * kThreads + thread_index() % kThreads) * kSize;
  };
  Array<Stored<F32, kSize>, kPasses> loaded;
  QFUSE_UNROLL
  for (int pass = 0; pass < kPasses; ++pass) {
    const auto chunk = Chunk<kSize, Fit::WholeOrNone>::at(first_of(pass), left - first_of(pass));
    loaded[pass] = load_consecutive(values, chunk, SameIndex{});
  }
  Array<float, kPasses> sums;
  QFUSE_UNROLL
  for (int pass = 0; pass < kPasses; ++pass) {
    Array<float, kSize> terms;
    QFUSE_UNROLL
    for (int i = 0; i < kSize; ++i) terms[i] = first_of(pass) + i < left ? loaded[pass][i] : 0.0F;
    sums[pass] = reduce_array<op::RowSum>(terms);
  }
  return reduce_threads<op::RowSum, kThreads, kThreads>(sums);
}

template <class Config, class Format>
class SummingQuantizer : public Quantizer<Config, Format, PassingScales, ConstantGlobalScale> {
 public:
  QFUSE_DEVICE SummingQuantizer(QuantizedOutput<Format> output, F32* tile_sums, i64 elements)
      : Base(output, {}, {}), tile_sums_(tile_sums), scales_(ceil_div(elements, Format::kBlock)) {}

  template <class C>
  QFUSE_DEVICE void consume(const Array<float, C::kSize>& values, C chunk) {
    const float term = Nesting::term(widen(Base::consume(values, chunk).scale));
    if (chunk.template begins<Format::kBlock>()) {
      terms()[u64(chunk.first) / Format::kBlock % kScales] = narrow<F32>(term);
    }
  }

  QFUSE_DEVICE void finish_tile(u32 tile, u32 tiles) {
    sync_block();
    if (warp_index() == 0) {
      const float sum = sum_of_run<kWarpSize, kScales>(terms(), scales_ - i64{tile} * kScales);
      if (lane_index() == 0) tile_sums_[tile] = narrow<F32>(sum);
    }
    if (tile + block_count() < tiles) sync_block();
  }

 private:
  using Base = Quantizer<Config, Format, PassingScales, ConstantGlobalScale>;
  static constexpr int kScales =
      Config::kThreads * Config::kChunkSize * Config::kChunks / Format::kBlock;

  static QFUSE_DEVICE F32* terms() {
    struct alignas(16) Terms {
      F32 of_tile[kScales];
    };
    __shared__ Terms shared;
    return shared.of_tile;
  }

  F32* tile_sums_;
  i64 scales_;
};

// Every thread block does this for itself, which is quicker than a kernel for it.
template <int Threads>
QFUSE_DEVICE float mean_of_scales(const F32* tile_sums, i64 tiles, i64 scales) {
  constexpr int kStep = 8192;
  RunningReduction<op::RowSum> steps;
  QFUSE_NO_UNROLL
  for (i64 first = 0; first < tiles; first += kStep) {
    steps.add(sum_of_run<Threads, kStep>(tile_sums + first, tiles - first));
  }
  return Nesting::offset(steps.result(), scales);
}

}  // namespace qfuse::device
