#pragma once

#include <functional>
#include <vector>

#include "qfuse/device.hpp"
#include "testing/graphs.hpp"

namespace qfuse::testing {

struct Times {
  double median_us;
  double p10_us;
  double p90_us;
};

Times summarize(std::vector<double> samples_us);

// One stream serves all timings. Once a process has made a dozen or so, each kernel in a graph
// takes a few tenths of a microsecond longer, which would raise the floors.
GraphStream& timing_stream();

// Calls `enqueue` so many times, and gives the GPU's microseconds for each. It waits only at the
// end.
std::vector<double> time_each(int count, const std::function<void()>& enqueue);

// How many copies of a call's data it takes so that no call finds its own in L2.
int copies_for(std::size_t bytes_per_call);

}  // namespace qfuse::testing
