#include <cmath>

#include "formats/dispatch.hpp"
#include "formats/dtypes.hpp"
#include "qfuse/tensor.hpp"
#include "support/parallel.hpp"

namespace qfuse {

HostTensor::HostTensor(DType dtype, Extents shape)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(byte_count(dtype_, shape_)) {}

HostTensor::HostTensor(DType dtype, Extents shape, std::span<const std::byte> bytes)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(bytes.begin(), bytes.end()) {
  if (bytes.size() != byte_count(dtype_, shape_)) {
    fail("{} {} takes {} bytes, but {} were given", name_of(dtype_), shape_,
         byte_count(dtype_, shape_), bytes.size());
  }
}

HostTensor HostTensor::from_floats(DType dtype, Extents shape, std::span<const float> values) {
  if (std::ssize(values) != element_count(shape)) {
    fail("shape {} has {} elements, but {} were given", shape, element_count(shape), values.size());
  }
  HostTensor tensor(dtype, std::move(shape));
  with_float_type(dtype, [&]<class T>(T) {
    const std::span<T> stored = elements_of<T>(tensor.bytes());
    parallel_fill(stored, [&](std::int64_t i) { return device::narrow<T>(values[i]); });
  });
  return tensor;
}

HostTensor HostTensor::from_ints(std::span<const std::int32_t> values) {
  return {DType::I32, {std::ssize(values)}, std::as_bytes(values)};
}

std::vector<float> HostTensor::to_floats() const {
  std::vector<float> values(bytes_.size() / size_of(dtype_));
  with_float_type(dtype_, [&]<class T>(T) {
    const std::span<const T> stored = elements_of<T>(bytes());
    parallel_fill(values, [&](std::int64_t i) { return device::widen(stored[i]); });
  });
  return values;
}

double relative_rms_error(const HostTensor& actual, const HostTensor& expected) {
  if (actual.shape() != expected.shape()) {
    fail("cannot compare shapes {} and {}", actual.shape(), expected.shape());
  }
  const std::vector<float> got = actual.to_floats();
  const std::vector<float> wanted = expected.to_floats();
  double error = 0;
  double magnitude = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double value = wanted[i];
    error += (got[i] - value) * (got[i] - value);
    magnitude += value * value;
  }
  return error == 0 ? 0 : std::sqrt(error / magnitude);
}

}  // namespace qfuse
