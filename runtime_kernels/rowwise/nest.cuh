// The kernel that quantizes the scales of a tensor that has just been quantized.
#pragma once

#include "formats/nested.cuh"
#include "ptx/cache.cuh"
#include "rowwise/quantizer.cuh"
#include "rowwise/rowwise.cuh"

namespace qfuse::device {

struct NestedOutput {
  u8* codes;
  F32* scales;
  F32* offset;
  F32* map;
};

template <class Config>
class NestingSink
    : public Quantizer<Config, Nesting, LinearScales, ConstantGlobalScale, const u32*> {
 public:
  QFUSE_DEVICE NestingSink(NestedOutput output, const u32* cells, F32* passing)
      : Base({output.codes, output.scales}, {}, {}, cells), passing_(passing) {}

  // By the time that a block's peak is known, all its loads have returned. The workspace gives
  // these scales whole lines.
  template <class C>
  QFUSE_DEVICE void consume(const Array<float, C::kSize>& values, C chunk) {
    Base::consume(values, chunk);
    if (chunk.template begins<kLineBytes / sizeof(F32)>()) discard_from_l2(passing_ + chunk.first);
  }

 private:
  using Base = Quantizer<Config, Nesting, LinearScales, ConstantGlobalScale, const u32*>;
  F32* passing_;
};

template <class Config, class FindOffset>
QFUSE_DEVICE void run_nest(F32* scales, i64 count, NestedOutput output, FindOffset find_offset) {
  __shared__ u32 cells[DynamicCode::kCells];
  let_next_kernel_start();

  // The tables are fetched while the kernel before still runs.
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
  run_rowwise<Config>(count, load, start, centre, NestingSink<Config>(output, cells, scales));

  if (block_index() + 1 != block_count()) return;
  if (thread_index() == 0) *output.offset = narrow<F32>(offset);
  if (thread_index() < DynamicCode::kCodes) output.map[thread_index()] = narrow<F32>(map_entry);
}

}  // namespace qfuse::device
