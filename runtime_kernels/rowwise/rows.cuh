// The skeleton of a kernel that reduces along rows. It has the hooks of rowwise.cuh, and one more:
// `each_row` does a Row's reductions, and then has the Row run `compute`.
#pragma once

#include "core/reduce_threads.cuh"
#include "rowwise/chunk.cuh"
#include "rowwise/sink.cuh"

namespace qfuse::device {

// Config: kThreads, kChunkSize, kChunks, kColumns and kRowThreads.
// A row that fits its threads' registers is loaded once. A longer one is loaded for each use.
template <class Config, class Load>
class Row {
 public:
  QFUSE_DEVICE Row(i64 index, bool live, Load load)
      : first_(index * kColumns), columns_(live ? kColumns : 0), load_(load) {
    if constexpr (kSteps == 1) load_step(0);
  }

  // value(inputs) gives the elements of a chunk.
  template <class Op, class Value>
  QFUSE_DEVICE float reduce(Value value) {
    if constexpr (kSteps == 1) {
      return Op::finish(reduce_step<Op>(0, value), kColumns);
    } else {
      RunningReduction<Op> steps;
      QFUSE_NO_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        load_step(step);
        steps.add(reduce_step<Op>(step, value));
      }
      return Op::finish(steps.result(), kColumns);
    }
  }

  template <class Compute, class SinkType>
  QFUSE_DEVICE void run(Compute compute, SinkType& sink) {
    if constexpr (SinkType::kMeasuresRows && kKeepsResults) {
      Array<Array<float, kSize>, kPasses> results;
      QFUSE_UNROLL
      for (int i = 0; i < kPasses; ++i) results[i] = compute(inputs_[i], chunk(0, i));
      sink.measure([&](auto take) {
        QFUSE_UNROLL
        for (int i = 0; i < kPasses; ++i) take(results[i], chunk(0, i));
      });
      QFUSE_UNROLL
      for (int i = 0; i < kPasses; ++i) sink.consume(results[i], chunk(0, i));
    } else {
      if constexpr (SinkType::kMeasuresRows) {
        sink.measure([&](auto take) { compute_all(compute, take); });
        hide_from_compiler(inputs_);
      }
      compute_all(compute, [&](const auto& results, auto at) { sink.consume(results, at); });
    }
  }

 private:
  static constexpr int kColumns = Config::kColumns;
  static constexpr int kSize = Config::kChunkSize;
  static constexpr int kPasses = Config::kChunks;
  static constexpr int kPass = Config::kRowThreads * kSize;
  static constexpr int kStep = kPass * kPasses;
  static constexpr int kSteps = ceil_div(kColumns, kStep);
  static constexpr bool kAlwaysWhole =
      kColumns % kStep == 0 && Config::kRowThreads == Config::kThreads;
  static_assert(kSteps == 1 || kStep == next_power_of_two(kStep));

  using RowChunk = Chunk<kSize, kAlwaysWhole            ? Fit::Whole
                                : kColumns % kSize == 0 ? Fit::WholeOrNone
                                                        : Fit::Unaligned>;

  QFUSE_DEVICE RowChunk chunk(int step, int pass) const {
    const int column = step * kStep + pass * kPass + thread_index() % Config::kRowThreads * kSize;
    return RowChunk::at(first_ + column, columns_ - column);
  }

  QFUSE_DEVICE void load_step(int step) {
    QFUSE_UNROLL
    for (int i = 0; i < kPasses; ++i) inputs_[i] = load_(chunk(step, i));
  }

  template <class Compute, class Take>
  QFUSE_DEVICE void compute_all(Compute compute, Take take) {
    QFUSE_NO_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      if constexpr (kSteps > 1) load_step(step);
      QFUSE_UNROLL
      for (int i = 0; i < kPasses; ++i) take(compute(inputs_[i], chunk(step, i)), chunk(step, i));
    }
  }

  template <class Op, class Value>
  QFUSE_DEVICE float reduce_step(int step, Value value) const {
    Array<float, kPasses> passes;
    QFUSE_UNROLL
    for (int i = 0; i < kPasses; ++i) {
      Array<float, kSize> values = value(inputs_[i]);
      QFUSE_UNROLL
      for (int e = 0; e < kSize; ++e) {
        if (!chunk(step, i).has(e)) values[e] = Op::identity();
      }
      passes[i] = reduce_array<Op>(values);
    }
    return reduce_threads<Op, Config::kRowThreads, Config::kThreads>(passes);
  }

  i64 first_;
  int columns_;
  Load load_;
  Array<decltype(load_(RowChunk{})), kPasses> inputs_;

  // A long row of floats would leave an SM room for only one thread block, so where its inputs are
  // smaller, it is computed twice.
  static constexpr bool kKeepsResults =
      kSteps == 1 && (kColumns <= 16384 || sizeof(inputs_) >= sizeof(float) * kSize * kPasses);
};

template <class Config, class Load, class Start, class EachRow, class SinkType>
QFUSE_DEVICE void run_rows(i64 rows, Load load, Start start, EachRow each_row, SinkType sink) {
  constexpr int kRows = Config::kThreads / Config::kRowThreads;
  const u32 tiles = greater(static_cast<u32>(ceil_div(rows, kRows)), block_count());
  QFUSE_NO_UNROLL
  for (u32 tile = block_index(); tile < tiles; tile += block_count()) {
    // A tile past the last row has only padding to write, but loads that row to share this code.
    const i64 first = lesser(i64{tile} * kRows, rows - 1);
    const i64 index = first + thread_index() / Config::kRowThreads;
    Row<Config, Load> row(index, kRows == 1 || index < rows, load);
    if (tile == block_index() && !start()) return;
    if (first == i64{tile} * kRows) each_row(row, sink);
    sink.finish_tile(tile, tiles);
  }
  sink.finish();
}

}  // namespace qfuse::device
