#pragma once

#include <functional>

#include "cell.hpp"
#include "qfuse/device.hpp"
#include "testing/graphs.hpp"

namespace qfuse::bench {

// One stream serves all timings. Once a process has made a dozen or so, each kernel in a graph
// takes a few tenths of a microsecond longer, which would raise the floors.
testing::GraphStream& timing_stream();

Times summarize(std::vector<double> samples_us);

// How many copies of a call's data it takes so that no call finds its own in L2.
int copies_for(std::size_t bytes_per_call);

// Enough calls to make the launch of the graph itself negligible.
int calls_for(std::size_t bytes_per_call, std::int64_t matmul_tokens = 0);

// Captures the calls in one graph, replays it 7 times, and gives the time of one call.
// `enqueue` gets the number of the copy to use.
Times time_in_graph(int copies, int least_calls, const std::function<void(int, Stream)>& enqueue);

// Copies of one tensor in device memory.
class Copies {
 public:
  // Each has `bytes`, and is filled by repeating `pattern`.
  Copies(std::size_t bytes, int count, const HostTensor& pattern);

  void* operator[](int copy) const {
    return static_cast<std::byte*>(memory_.data()) + copy % count_ * stride_;
  }

 private:
  std::size_t stride_;
  int count_;
  DeviceTensor memory_;
};

}  // namespace qfuse::bench
