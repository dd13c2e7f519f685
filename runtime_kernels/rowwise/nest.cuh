// Nested statistics take two kernels. The first quantizes as usual, and also sums the scales of
// each tile. The second finds their mean from those sums, and quantizes the scales.
#pragma once

#include "formats/nested.cuh"
#include "rowwise/quantizer.cuh"
#include "rowwise/rowwise.cuh"

namespace qfuse::device {

// The sum of the first values of one step, by `Run` threads. Whole vectors of `Size` are read.
template <int Run, int Size, int Passes>
QFUSE_DEVICE float sum_step(const F32* values, i64 count) {
  const auto first_of = [](int pass) { return (pass * Run + thread_index() % Run) * Size; };
  Array<Stored<F32, Size>, Passes> loaded;
  QFUSE_UNROLL
  for (int pass = 0; pass < Passes; ++pass) {
    const auto chunk = Chunk<Size, Fit::WholeOrNone>::at(first_of(pass), count - first_of(pass));
    loaded[pass] = load_consecutive(values, chunk, SameIndex{});
  }
  Array<float, Passes> sums;
  QFUSE_UNROLL
  for (int pass = 0; pass < Passes; ++pass) {
    Array<float, Size> terms;
    QFUSE_UNROLL
    for (int i = 0; i < Size; ++i) terms[i] = first_of(pass) + i < count ? loaded[pass][i] : 0.0F;
    sums[pass] = reduce_array<op::RowSum>(terms);
  }
  return reduce_threads<op::RowSum, Run, Run>(sums);
}

template <class Config, class Format>
class SummingQuantizer : public Quantizer<Config, Format, LinearScales, ConstantGlobalScale> {
 public:
  QFUSE_DEVICE SummingQuantizer(QuantizedOutput<Format> output, F32* tile_sums, i64 elements)
      : Base(output, {}, {}), tile_sums_(tile_sums), scales_(ceil_div(elements, Format::kBlock)) {}

  template <class C>
  QFUSE_DEVICE void consume(const Array<float, C::kSize>& values, C chunk) {
    const float term = Nesting::term(widen(Base::consume(values, chunk)));
    if (chunk.template begins<Format::kBlock>()) {
      terms()[u64(chunk.first) / Format::kBlock % kScales] = narrow<F32>(term);
    }
  }

  QFUSE_DEVICE void finish_tile(u32 tile, u32 tiles) {
    constexpr int kSize = lesser(kScales, 4);
    constexpr int kLanes = lesser(kScales / kSize, kWarpSize);
    sync_block();
    if (warp_index() == 0) {
      const float sum =
          sum_step<kLanes, kSize, kScales / kSize / kLanes>(terms(), scales_ - i64{tile} * kScales);
      if (lane_index() == 0) tile_sums_[tile] = narrow<F32>(sum);
    }
    if (tile + block_count() < tiles) sync_block();
  }

 private:
  using Base = Quantizer<Config, Format, LinearScales, ConstantGlobalScale>;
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

// Every thread block works the mean out for itself, which is quicker than a kernel for it.
template <int Threads>
QFUSE_DEVICE float mean_of_scales(const F32* tile_sums, i64 tiles, i64 scales) {
  constexpr int kStep = 8192;
  constexpr int kSize = 4;
  RunningReduction<op::RowSum> steps;
  QFUSE_NO_UNROLL
  for (i64 first = 0; first < tiles; first += kStep) {
    steps.add(sum_step<Threads, kSize, kStep / kSize / Threads>(tile_sums + first, tiles - first));
  }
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
  // The tables are fetched while the first kernel still runs.
  __shared__ u32 cells[DynamicCode::kCells];
  let_next_kernel_start();
  QFUSE_UNROLL
  for (int first = 0; first < DynamicCode::kCells; first += Config::kThreads) {
    const int cell = first + thread_index();
    if (cell < DynamicCode::kCells) cells[cell] = kCodeCells<DynamicCode>[cell];
  }
  static_assert(Config::kThreads >= DynamicCode::kCodes);
  const float map_entry = kCodeValues<DynamicCode>[thread_index() % DynamicCode::kCodes];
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
                      Quantizer<Config, Nesting, LinearScales, ConstantGlobalScale, const u32*>(
                          {output.codes, output.scales}, {}, {}, cells));

  if (block_index() + 1 != block_count()) return;
  if (thread_index() == 0) *output.offset = narrow<F32>(offset);
  if (thread_index() < DynamicCode::kCodes) output.map[thread_index()] = narrow<F32>(map_entry);
}

}  // namespace qfuse::device
