// What takes the values that a kernel computes, chunk by chunk.
#pragma once

#include "core/base.cuh"

namespace qfuse::device {

// The sink of a kernel that has only plain outputs. Other sinks replace the members they need.
struct Sink {
  static constexpr bool kMeasuresRows = false;  // if so, measure() sees each row first

  template <class Values, class C>
  QFUSE_DEVICE void consume(const Values& /*values*/, C /*chunk*/) {}
  QFUSE_DEVICE void finish_tile(u32 /*tile*/, u32 /*tiles*/) {}
  QFUSE_DEVICE void finish() {}
};

// The `start` hook of a kernel that has nothing to set up.
struct NoStart {
  QFUSE_DEVICE bool operator()() const { return true; }
};

}  // namespace qfuse::device
