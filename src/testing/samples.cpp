#include "testing/samples.hpp"

#include <numeric>
#include <random>

#include "core/base.cuh"
#include "formats/dtypes.hpp"
#include "support/parallel.hpp"

namespace qfuse::testing {
namespace {

// Each run has its own generator, so the values do not depend on the number of threads.
template <class T, class Draw>
void fill_randomly(std::span<T> values, std::uint32_t seed, Draw draw) {
  constexpr std::int64_t kRun = 1 << 16;
  const auto fill_runs = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t run = begin; run < end; ++run) {
      std::mt19937_64 engine(std::uint64_t{seed} << 32 | run);
      Draw fresh = draw;
      for (std::int64_t i = run * kRun; i < std::min((run + 1) * kRun, std::ssize(values)); ++i) {
        values[i] = static_cast<T>(fresh(engine));
      }
    }
  };
  parallel_ranges(device::ceil_div(std::ssize(values), kRun), kRun, fill_runs);
}

}  // namespace

HostTensor random_tensor(DType dtype, const Extents& shape, std::uint32_t seed, float deviation) {
  if (dtype == DType::U8) {
    HostTensor tensor(dtype, shape);
    fill_randomly(tensor.bytes(), seed, std::uniform_int_distribution(0, 255));
    return tensor;
  }
  std::vector<float> values(element_count(shape));
  fill_randomly(std::span(values), seed, std::normal_distribution(0.0F, deviation));
  return HostTensor::from_floats(dtype, shape, values);
}

std::vector<std::int32_t> random_offsets(std::int64_t rows, std::int64_t groups,
                                         std::uint32_t seed) {
  std::mt19937_64 engine(seed);
  std::vector<std::int32_t> offsets(groups);
  for (std::int64_t row = 0; row < rows; ++row) ++offsets[engine() % groups];
  std::exclusive_scan(offsets.begin(), offsets.end(), offsets.begin(), 0);
  return offsets;
}

}  // namespace qfuse::testing
