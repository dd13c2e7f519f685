// The skeleton of every kernel that streams over a tensor. Generated code gives it two hooks:
// `load` requests a chunk's inputs, and `compute` does the fused math and stores plain outputs.
// What `compute` returns goes to a sink, such as a quantizer.
#pragma once

#include "ptx/threads.cuh"
#include "rowwise/chunk.cuh"

namespace qfuse::device {

// The sink of a kernel that has only plain outputs. Other sinks replace the members they need.
struct Sink {
  QFUSE_DEVICE bool valid() const { return true; }
  template <class Values, class C>
  QFUSE_DEVICE void consume(const Values& /*values*/, C /*chunk*/) {}
  QFUSE_DEVICE void finish_tile(u32 /*tile*/, u32 /*tiles*/) {}
  QFUSE_DEVICE void finish() {}
};

// Config: kThreads, kChunkSize (elements) and kChunks (per thread and tile).
// Every thread runs every hook, even past the end of the tensor, so hooks may shuffle and sync.
template <class Config, class Load, class Compute, class SinkType>
QFUSE_DEVICE void run_rowwise(i64 count, Load load, Compute compute, SinkType sink) {
  constexpr int kSize = Config::kChunkSize;
  constexpr int kPass = Config::kThreads * kSize;
  constexpr int kTile = kPass * Config::kChunks;
  const int in_pass = thread_index() * kSize;
  if (!sink.valid()) return;

  // The grid may have more tiles than the data, when the sink has padding to write.
  const u32 tiles = greater(static_cast<u32>(ceil_div(count, kTile)), block_count());
  QFUSE_NO_UNROLL
  for (u32 tile = block_index(); tile < tiles; tile += block_count()) {
    const i64 tile_first = i64{tile} * kTile;
    if (tile_first + kTile <= count) {
      const auto chunk = [&](int i) {
        return Chunk<kSize, true>{tile_first + in_pass + i64{i} * kPass, kSize};
      };
      Array<decltype(load(chunk(0))), Config::kChunks> inputs;
      QFUSE_UNROLL
      for (int i = 0; i < Config::kChunks; ++i) inputs[i] = load(chunk(i));
      QFUSE_UNROLL
      for (int i = 0; i < Config::kChunks; ++i)
        sink.consume(compute(inputs[i], chunk(i)), chunk(i));
    } else {
      QFUSE_NO_UNROLL
      for (i64 pass_first = tile_first; pass_first < count; pass_first += kPass) {
        const i64 first = pass_first + in_pass;
        const Chunk<kSize, false> chunk{first, static_cast<int>(lesser<i64>(count - first, kSize))};
        sink.consume(compute(load(chunk), chunk), chunk);
      }
    }
    sink.finish_tile(tile, tiles);
  }
  sink.finish();
}

}  // namespace qfuse::device
