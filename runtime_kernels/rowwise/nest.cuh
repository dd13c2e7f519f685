// Nested statistics take two kernels. The first quantizes as usual, and also sums the scales of
// each tile. The second finds their mean from those sums, and quantizes the scales.
#pragma once

#include "formats/nested.cuh"
#include "rowwise/quantizer.cuh"
#include "rowwise/rowwise.cuh"

namespace qfuse::device {

// The sum of term(x) over the first values of one step, by `Run` threads.
template <int Run, int Size, int Passes, class Term>
QFUSE_DEVICE float sum_step(const F32* values, i64 count, Term term) {
  Array<float, Passes> sums;
  QFUSE_UNROLL
  for (int pass = 0; pass < Passes; ++pass) {
    const int first = (pass * Run + thread_index() % Run) * Size;
    const auto stored =
        load_consecutive(values, Chunk<Size, Fit::Ragged>::at(first, count - first), SameIndex{});
    Array<float, Size> terms;
    QFUSE_UNROLL
    for (int i = 0; i < Size; ++i) terms[i] = term(stored[i]);
    sums[pass] = reduce_array<op::RowSum>(terms);
  }
  return reduce_threads<op::RowSum, Run, Run>(sums);
}

template <class Config, class Format>
class SummingQuantizer : public Quantizer<Config, Format, LinearScales, ConstantGlobalScale> {
 public:
  QFUSE_DEVICE SummingQuantizer(QuantizedOutput<Format> output, F32* tile_sums, i64 elements)
      : SummingQuantizer::Quantizer(output, {}, {}),
        scales_(output.scales),
        tile_sums_(tile_sums),
        scale_count_(ceil_div(elements, Format::kBlock)) {}

  // One warp reads back what the thread block has just stored.
  QFUSE_DEVICE void finish_tile(u32 tile, u32 /*tiles*/) {
    constexpr int kScales =
        Config::kThreads * Config::kChunkSize * Config::kChunks / Format::kBlock;
    constexpr int kSize = lesser(kScales, 4);
    constexpr int kLanes = lesser(kScales / kSize, kWarpSize);
    sync_block();
    if (warp_index() != 0) return;
    const i64 first = i64{tile} * kScales;
    const float sum = sum_step<kLanes, kSize, kScales / kSize / kLanes>(
        scales_ + first, scale_count_ - first, [](float scale) { return Nesting::term(scale); });
    if (lane_index() == 0) tile_sums_[tile] = narrow<F32>(sum);
  }

 private:
  const F32* scales_;
  F32* tile_sums_;
  i64 scale_count_;
};

// Every thread block works the mean out for itself, which is quicker than a kernel for it.
template <int Threads>
QFUSE_DEVICE float mean_of_scales(const F32* tile_sums, i64 tiles, i64 scales) {
  constexpr int kSize = 4;
  constexpr int kPasses = 4;
  const auto step = [&](i64 first) {
    return sum_step<Threads, kSize, kPasses>(tile_sums + first, tiles - first,
                                             [](float sum) { return sum; });
  };
  RunningReduction<op::RowSum> steps;
  QFUSE_NO_UNROLL
  for (i64 first = 0; first < tiles; first += i64{Threads} * kSize * kPasses)
    steps.add(step(first));
  return Nesting::offset(steps.result(), scales);
}

struct NestedOutput {
  u8* codes;
  F32* scales;
  F32* offset;
  F32* map;
};

// The body of the second kernel. find_offset() is called by the whole thread block.
template <class Config, class FindOffset>
QFUSE_DEVICE void run_nest(const F32* scales, i64 count, NestedOutput output,
                           FindOffset find_offset) {
  __shared__ float tree[DynamicCode::kCodes];
  let_next_kernel_start();
  for (int i = thread_index(); i < DynamicCode::kCodes; i += Config::kThreads) {
    tree[i] = kCodeCells<DynamicCode>[i];
  }
  sync_block();
  wait_for_earlier_kernels();

  float offset = 0.0F;
  const auto load = [&](auto chunk) { return load_consecutive(scales, chunk, SameIndex{}); };
  const auto start = [&] {
    offset = find_offset();
    return true;
  };
  const auto centre = [&](const auto& loaded, auto /*chunk*/) {
    Array<float, Config::kChunkSize> centred;
    QFUSE_UNROLL
    for (int i = 0; i < Config::kChunkSize; ++i) centred[i] = Nesting::centred(loaded[i], offset);
    return centred;
  };
  run_rowwise<Config>(count, load, start, centre,
                      Quantizer<Config, Nesting, LinearScales, ConstantGlobalScale, const float*>(
                          {output.codes, output.scales}, {}, {}, tree));

  if (block_index() + 1 != block_count()) return;
  if (thread_index() == 0) *output.offset = narrow<F32>(offset);
  for (int i = thread_index(); i < DynamicCode::kCodes; i += Config::kThreads) {
    output.map[i] = narrow<F32>(kCodeValues<DynamicCode>[i]);
  }
}

}  // namespace qfuse::device
