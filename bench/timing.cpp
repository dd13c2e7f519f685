#include "timing.hpp"

namespace qfuse::bench {

int calls_for(std::size_t bytes_per_call, std::int64_t matmul_tokens) {
  if (matmul_tokens >= 1024) return 4;
  return bytes_per_call < 80 << 20 ? 96 : 24;
}

Times time_in_graph(int copies, int least_calls, const std::function<void(int, Stream)>& enqueue) {
  constexpr int kReplays = 7;
  // A whole number of rounds, so that the rotation also holds from one replay to the next.
  const int calls = device::round_up(least_calls, copies);
  testing::GraphStream& stream = timing_stream();
  enqueue(0, stream.get());
  stream.wait();
  stream.capture([&] {
    for (int call = 0; call < calls; ++call) enqueue(call % copies, stream.get());
  });

  stream.replay();  // a warm-up
  std::vector<double> samples = testing::time_each(kReplays, [&] { stream.replay(); });
  for (double& sample : samples) sample /= calls;
  return summarize(samples);
}

}  // namespace qfuse::bench
