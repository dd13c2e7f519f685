#pragma once

#include "cell.hpp"
#include "testing/staging.hpp"

namespace qfuse::bench {

using testing::Copies;
using testing::copies_for;
using testing::summarize;
using testing::timing_stream;

// Enough calls to make the launch of the graph itself negligible.
int calls_for(std::size_t bytes_per_call, std::int64_t matmul_tokens = 0);

// Captures the calls in one graph, replays it 7 times, and gives the time of one call.
// `enqueue` gets the number of the copy to use.
Times time_in_graph(int copies, int least_calls, const std::function<void(int, Stream)>& enqueue);

}  // namespace qfuse::bench
