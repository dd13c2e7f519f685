// It also runs on the fake driver alone. Other work on the GPU would disturb it.
#include <fstream>

#include "jit/disk_cache.hpp"
#include "support/checks.hpp"
#include "support/layer.hpp"
#include "testing/graphs.hpp"

TEST_SUITE_BEGIN("soak");

namespace qfuse::test {
namespace {

struct Usage {
  Usage() {
    std::size_t total = 0;
    runtime::check(MemGetInfo(&free_device_bytes, &total), "asking for the free memory");
    std::ifstream("/proc/self/statm") >> total >> resident_pages;
  }

  QFUSE_DRIVER_ENTRY(MemGetInfo, 3020);
  std::size_t kernels = jit::DiskCache::of_user().entries().size();
  std::size_t free_device_bytes = 0;
  std::size_t resident_pages = 0;
};

TEST_CASE("a million runs with changing M take no more memory or kernels than the first did") {
  constexpr std::size_t kSlackPages = 1024;  // less than five bytes a run
  const Program program = compile(ZeroLayer::fusion());
  const ZeroLayer layer;
  const testing::GraphStream stream;
  const auto usage_after = [&](std::int64_t runs) {
    for (std::int64_t i = 0; i < runs; ++i)
      layer.run(program, 1 + i * 7919 % ZeroLayer::kMostRows, stream.get());
    stream.wait();
    return Usage();
  };
  const Usage start;
  const Usage warm = usage_after(50'000);
  const Usage end = usage_after(1'000'000);
  CHECK_LE(warm.kernels - start.kernels, 17);  // the matmul's size classes, and the norm
  CHECK_EQ(end.kernels, warm.kernels);
  CHECK_GE(end.free_device_bytes, warm.free_device_bytes);
  CHECK_LE(end.resident_pages, warm.resident_pages + kSlackPages);
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
