#include "timing.hpp"

#include <algorithm>
#include <cmath>

namespace qfuse::bench {
namespace {

using runtime::address_of;
using runtime::check;

// A matmul's weights leave L2 first, so its scales alone must be more than L2 holds.
constexpr std::size_t kRotatedBytes = std::size_t{2} << 30;
constexpr std::size_t kMostCopies = 4096;
constexpr int kReplays = 7;

struct TimingDriver {
  QFUSE_DRIVER_ENTRY(EventCreate, 2000);
  QFUSE_DRIVER_ENTRY(EventDestroy, 4000);
  QFUSE_DRIVER_ENTRY(EventRecord, 2000);
  QFUSE_DRIVER_ENTRY(EventElapsedTime, 2000);
  QFUSE_DRIVER_ENTRY(MemcpyDtoD, 3020);
};

const TimingDriver& timing_driver() {
  static const TimingDriver api;
  return api;
}

}  // namespace

testing::GraphStream& timing_stream() {
  static auto& stream = *new testing::GraphStream;
  return stream;
}

Times summarize(std::vector<double> samples_us) {
  std::ranges::sort(samples_us);
  const auto quantile = [&](double share) {
    const double place = share * static_cast<double>(samples_us.size() - 1);
    return std::lerp(samples_us[static_cast<std::size_t>(place)],
                     samples_us[static_cast<std::size_t>(std::ceil(place))],
                     place - std::floor(place));
  };
  return {quantile(0.5), quantile(0.1), quantile(0.9)};
}

int copies_for(std::size_t bytes_per_call) {
  return static_cast<int>(
      std::clamp<std::size_t>(device::ceil_div(kRotatedBytes, bytes_per_call), 2, kMostCopies));
}

int calls_for(std::size_t bytes_per_call, std::int64_t matmul_tokens) {
  if (matmul_tokens >= 1024) return 4;
  return bytes_per_call < 80 << 20 ? 96 : 24;
}

Times time_in_graph(int copies, int least_calls, const std::function<void(int, Stream)>& enqueue) {
  const TimingDriver& api = timing_driver();
  // A whole number of rounds, so that the rotation also holds from one replay to the next.
  const int calls = device::round_up(least_calls, copies);
  testing::GraphStream& stream = timing_stream();
  enqueue(0, stream.get());
  stream.wait();
  stream.capture([&] {
    for (int call = 0; call < calls; ++call) enqueue(call % copies, stream.get());
  });

  std::array<CUevent, kReplays + 1> marks{};
  for (CUevent& mark : marks) check(api.EventCreate(&mark, CU_EVENT_DEFAULT), "creating an event");
  // The first replay is a warm-up.
  for (CUevent mark : marks) {
    stream.replay();
    check(api.EventRecord(mark, stream.get()), "recording an event");
  }
  stream.wait();
  std::vector<double> samples;
  for (int replay = 0; replay < kReplays; ++replay) {
    float milliseconds = 0;
    check(api.EventElapsedTime(&milliseconds, marks[replay], marks[replay + 1]),
          "reading an event");
    samples.push_back(1000.0 * milliseconds / calls);
  }
  for (CUevent mark : marks) api.EventDestroy(mark);
  return summarize(samples);
}

Copies::Copies(std::size_t bytes, int count, const HostTensor& pattern)
    : stride_(device::round_up(bytes, 512)),
      count_(count),
      memory_(DType::U8, {static_cast<std::int64_t>(stride_) * count}) {
  const DeviceTensor source(pattern);
  const runtime::DeviceScope scope(runtime::Device::get());
  const std::size_t period = pattern.bytes().size();
  for (int copy = 0; copy < count && period > 0; ++copy) {
    for (std::size_t done = 0; done < bytes; done += period) {
      check(timing_driver().MemcpyDtoD(address_of((*this)[copy]) + done, address_of(source.data()),
                                       std::min(period, bytes - done)),
            "copying a tensor");
    }
  }
  check(runtime::driver().StreamSynchronize(nullptr), "copying a tensor");
}

}  // namespace qfuse::bench
