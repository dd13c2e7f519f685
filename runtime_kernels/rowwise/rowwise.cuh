// The skeleton of a kernel that streams over a tensor with no regard to its rows. Generated code
// gives it hooks: `load` requests a chunk's inputs, and `compute` does the fused math and stores
// plain outputs. What `compute` returns goes to a sink, such as a quantizer. `start` sets up what
// those two need while the first loads are in flight, and gives false to end the kernel.
#pragma once

#include "ptx/threads.cuh"
#include "rowwise/chunk.cuh"
#include "rowwise/sink.cuh"

namespace qfuse::device {

// Config: kThreads, kChunkSize (elements), kChunks (per thread and tile) and kEndFit (of the last
// tile's). Every thread runs every hook, even past the end of the tensor, so hooks may shuffle and
// sync.
template <class Config, class Load, class Start, class Compute, class SinkType>
QFUSE_DEVICE void run_rowwise(i64 count, Load load, Start start, Compute compute, SinkType sink) {
  constexpr int kSize = Config::kChunkSize;
  constexpr int kPass = Config::kThreads * kSize;
  constexpr int kTile = kPass * Config::kChunks;
  const int in_pass = thread_index() * kSize;

  // The grid may have more tiles than the data, when the sink has padding to write.
  const u32 tiles = greater(static_cast<u32>(ceil_div(count, kTile)), block_count());
  QFUSE_NO_UNROLL
  for (u32 tile = block_index(); tile < tiles; tile += block_count()) {
    const i64 tile_first = i64{tile} * kTile;
    const auto may_go_on = [&] { return tile != block_index() || start(); };
    if (tile_first + kTile <= count) {
      const auto chunk = [&](int i) {
        return Chunk<kSize, Fit::Whole>{tile_first + in_pass + i64{i} * kPass, kSize};
      };
      Array<decltype(load(chunk(0))), Config::kChunks> inputs;
      QFUSE_UNROLL
      for (int i = 0; i < Config::kChunks; ++i) inputs[i] = load(chunk(i));
      if (!may_go_on()) return;
      QFUSE_UNROLL
      for (int i = 0; i < Config::kChunks; ++i) {
        sink.consume(compute(inputs[i], chunk(i)), chunk(i));
      }
    } else {
      if (!may_go_on()) return;
      QFUSE_NO_UNROLL
      for (i64 pass_first = tile_first; pass_first < count; pass_first += kPass) {
        const i64 first = pass_first + in_pass;
        const auto chunk = Chunk<kSize, Config::kEndFit>::at(first, count - first);
        sink.consume(compute(load(chunk), chunk), chunk);
      }
    }
    sink.finish_tile(tile, tiles);
  }
  sink.finish();
}

}  // namespace qfuse::device
