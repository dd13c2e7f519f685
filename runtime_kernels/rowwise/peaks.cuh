// Joins the Peaks that the threads of one block have found.
#pragma once

#include "core/reduce_threads.cuh"
#include "formats/format.cuh"

namespace qfuse::device {

// Magnitudes order like their bits, and NaN is the largest.
template <bool BothSides>
struct HighestPeaks {
  static QFUSE_DEVICE Peaks identity() { return {}; }

  static QFUSE_DEVICE Peaks join(Peaks a, Peaks b) {
    return {max_nan(a.up, b.up), BothSides ? max_nan(a.down, b.down) : 0.0F};
  }
};

template <int Lanes, bool BothSides>
QFUSE_DEVICE Peaks join_lanes(HighestPeaks<BothSides> /*op*/, Peaks peaks) {
  const auto highest = [](float peak) {
    if constexpr (Lanes == kWarpSize) {
      return from_bits(max_of_warp(to_bits(peak)));
    } else {
      return reduce_lanes<Lanes>(peak, max_nan);
    }
  };
  return {highest(peaks.up), BothSides ? highest(peaks.down) : 0.0F};
}

template <bool BothSides, int Run, int Threads>
QFUSE_DEVICE Peaks peaks_of_threads(Peaks peaks) {
  return reduce_threads<HighestPeaks<BothSides>, Run, Threads>(Array<Peaks, 1>{{peaks}});
}

}  // namespace qfuse::device
