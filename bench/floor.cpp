#include <array>
#include <limits>
#include <map>

#include "baselines.hpp"
#include "runtime/device.hpp"
#include "runtime/launch.hpp"
#include "testing/samples.hpp"
#include "testing/together.hpp"
#include "timing.hpp"

namespace qfuse::bench {
namespace {

constexpr std::size_t kVectorBytes = 16;

// Each thread block reads its share of one buffer, and then writes its share of another.
constexpr const char* kStreamSource = R"(
struct Arguments {
  const uint4* source;
  uint4* target;
};

extern "C" __global__ void stream(const Arguments args) {
  const u64 first = blockIdx.x * kReadsPerBlock;
  uint4 loaded[kUnroll] = {};
#pragma unroll
  for (unsigned i = 0; i < kUnroll; ++i) {
    const unsigned at = i * kThreads + threadIdx.x;
    if (at < kReadsPerBlock && first + at < kReads) loaded[i] = __ldg(args.source + first + at);
  }
  uint4 mixed = {};
#pragma unroll
  for (const uint4 v : loaded) mixed = {mixed.x ^ v.x, mixed.y ^ v.y, mixed.z ^ v.z, mixed.w ^ v.w};
#pragma unroll
  for (unsigned i = 0; i < kUnroll; ++i) {
    const unsigned at = i * kThreads + threadIdx.x;
    const u64 index = blockIdx.x * kWritesPerBlock + at;
    if (at < kWritesPerBlock && index < kWrites) args.target[index] = mixed;
  }
  // Keeps the loads of the threads that store nothing.
  if (mixed.x == 1 && mixed.y == 2 && mixed.z == 3 && mixed.w == 4) args.target[0] = mixed;
}
)";

// Threads, and loads in flight in each.
constexpr std::array<std::pair<unsigned, unsigned>, 8> kShapes{
    {{128, 8}, {256, 2}, {256, 4}, {256, 8}, {512, 4}, {512, 10}, {1024, 2}, {1024, 5}}};

struct StreamArguments {
  const void* source;
  void* target;
};

double measure_floor(std::size_t read_bytes, std::size_t written_bytes) {
  const int copies = copies_for(read_bytes + written_bytes);
  static const HostTensor pattern = testing::random_tensor(DType::U8, {4 << 20}, 1);
  const Copies sources(read_bytes, copies, pattern);
  const Copies targets(written_bytes + kVectorBytes, copies, {});
  const std::size_t reads = read_bytes / kVectorBytes;
  const std::size_t writes = written_bytes / kVectorBytes;

  std::array<std::pair<CUfunction, plan::LaunchShape>, kShapes.size()> kernels{};
  const runtime::Device& gpu = runtime::Device::get();
  run_together(kShapes.size(), [&](std::size_t i) {
    const auto [threads, unroll] = kShapes.at(i);
    const std::size_t blocks = device::round_up(
        std::max(reads, writes) / (std::size_t{threads} * unroll) + 1, gpu.architecture().sm_count);
    // Shares of whole 128-byte lines.
    const auto share = [&](std::size_t vectors) {
      return device::round_up(device::ceil_div(vectors, blocks), 8);
    };
    const std::string constants = fmt::format(
        "using u64 = unsigned long long;\nconstexpr u64 kThreads = {}, kUnroll = {}, kReads = {}, "
        "kWrites = {}, kReadsPerBlock = {}, kWritesPerBlock = {};",
        threads, unroll, reads, writes, share(reads), share(writes));
    kernels.at(i) = {gpu.load(constants + kStreamSource, "stream", 0),
                     {static_cast<unsigned>(blocks), threads, 0, 1}};
  });

  double best = std::numeric_limits<double>::infinity();
  for (const auto& kernel : kernels) {
    const Times times =
        time_in_graph(copies, calls_for(read_bytes + written_bytes), [&](int copy, Stream stream) {
          StreamArguments arguments{sources[copy], targets[copy]};
          runtime::launch(kernel.first, kernel.second, &arguments, stream, false);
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
