#include "testing/timing.hpp"

#include <algorithm>
#include <cmath>

namespace qfuse::testing {
namespace {

struct EventDriver {
  QFUSE_DRIVER_ENTRY(EventCreate, 2000);
  QFUSE_DRIVER_ENTRY(EventDestroy, 4000);
  QFUSE_DRIVER_ENTRY(EventRecord, 2000);
  QFUSE_DRIVER_ENTRY(EventElapsedTime, 2000);
};

}  // namespace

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

GraphStream& timing_stream() {
  static auto& stream = *new GraphStream;
  return stream;
}

std::vector<double> time_each(int count, const std::function<void()>& enqueue) {
  static const EventDriver api;
  const GraphStream& stream = timing_stream();
  std::vector<CUevent> marks(count + 1);
  for (CUevent& mark : marks) check(api.EventCreate(&mark, CU_EVENT_DEFAULT), "creating an event");
  for (CUevent mark : marks) {
    if (mark != marks[0]) enqueue();
    check(api.EventRecord(mark, stream.get()), "recording an event");
  }
  stream.wait();
  std::vector<double> microseconds;
  for (int i = 0; i < count; ++i) {
    float milliseconds = 0;
    check(api.EventElapsedTime(&milliseconds, marks[i], marks[i + 1]), "reading an event");
    microseconds.push_back(1000.0 * milliseconds);
  }
  for (CUevent mark : marks) api.EventDestroy(mark);
  return microseconds;
}

int copies_for(std::size_t bytes_per_call) {
  // A matmul's weights leave L2 first, so its scales alone must be more than L2 holds.
  constexpr std::size_t kRotatedCaches = 41;
  constexpr std::size_t kMostCopies = 4096;
  const std::size_t rotated =
      kRotatedCaches * runtime::Device::get().attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  return static_cast<int>(
      std::clamp<std::size_t>(device::ceil_div(rotated, bytes_per_call), 2, kMostCopies));
}

}  // namespace qfuse::testing
