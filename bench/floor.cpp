#include <limits>
#include <map>

#include "baselines.hpp"
#include "reference/samples.hpp"
#include "runtime/device.hpp"
#include "runtime/launch.hpp"
#include "timing.hpp"

namespace qfuse::bench {
namespace {

constexpr unsigned kThreads = 256;
constexpr std::size_t kVectorBytes = 16;

// Each thread block reads its share of one buffer, and then writes its share of another.
constexpr const char* kStreamSource = R"(
struct Arguments {
  const uint4* source;
  uint4* target;
  unsigned long long reads, writes, reads_per_block, writes_per_block;
};

extern "C" __global__ void stream(const Arguments args) {
  const unsigned long long first = blockIdx.x * args.reads_per_block;
  uint4 loaded[kUnroll] = {};
#pragma unroll
  for (unsigned i = 0; i < kUnroll; ++i) {
    const unsigned at = i * blockDim.x + threadIdx.x;
    if (at < args.reads_per_block && first + at < args.reads) loaded[i] = args.source[first + at];
  }
  uint4 mixed = {};
#pragma unroll
  for (const uint4 v : loaded) mixed = {mixed.x ^ v.x, mixed.y ^ v.y, mixed.z ^ v.z, mixed.w ^ v.w};
  for (unsigned at = threadIdx.x; at < args.writes_per_block; at += blockDim.x) {
    const unsigned long long index = blockIdx.x * args.writes_per_block + at;
    if (index < args.writes) args.target[index] = mixed;
  }
  // Keeps the loads of the threads that store nothing.
  if (mixed.x == 1 && mixed.y == 2 && mixed.z == 3 && mixed.w == 4) args.target[0] = mixed;
}
)";

struct StreamArguments {
  const void* source;
  void* target;
  std::size_t reads;
  std::size_t writes;
  std::size_t reads_per_block;
  std::size_t writes_per_block;
};

double measure_floor(std::size_t read_bytes, std::size_t written_bytes) {
  const int copies = copies_for(read_bytes + written_bytes);
  const Copies sources(read_bytes, copies, reference::random_tensor(DType::U8, {4 << 20}, 1));
  const Copies targets(written_bytes + kVectorBytes, copies, {});
  const std::size_t reads = read_bytes / kVectorBytes;
  const std::size_t writes = written_bytes / kVectorBytes;

  double best = std::numeric_limits<double>::infinity();
  for (const std::size_t unroll : {2, 4, 8}) {
    CUfunction kernel = runtime::Device::get().load(
        fmt::format("constexpr int kUnroll = {};{}", unroll, kStreamSource), "stream", 0);
    const std::size_t blocks = std::max(reads, writes) / (kThreads * unroll) + 1;
    // Shares of whole 128-byte lines.
    const auto share = [&](std::size_t vectors) {
      return device::round_up(device::ceil_div(vectors, blocks), 8);
    };
    const Times times = time_in_graph(copies, false, [&](int copy, Stream stream) {
      StreamArguments arguments{sources[copy], targets[copy], reads,
                                writes,        share(reads),  share(writes)};
      runtime::launch(kernel, {static_cast<unsigned>(blocks), kThreads, 0, 1}, &arguments, stream,
                      false);
    });
    best = std::min(best, times.median_us);
  }
  return best;
}

}  // namespace

double floor_us(std::size_t read_bytes, std::size_t written_bytes) {
  static std::map<std::pair<std::size_t, std::size_t>, double> measured;
  const auto [entry, is_new] = measured.try_emplace({read_bytes, written_bytes});
  if (is_new) entry->second = measure_floor(read_bytes, written_bytes);
  return entry->second;
}

}  // namespace qfuse::bench
