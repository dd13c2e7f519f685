#include <algorithm>
#include <cmath>

#include "formats/dtypes.hpp"
#include "formats/floats.hpp"
#include "qfuse/tensor.hpp"
#include "support/fail.hpp"
#include "support/parallel.hpp"

namespace qfuse {
namespace {

void check_byte_count(DType dtype, const Extents& shape, std::size_t given) {
  if (given != byte_count(dtype, shape)) {
    fail("{} {} takes {} bytes, but {} were given", name_of(dtype), shape, byte_count(dtype, shape),
         given);
  }
}

}  // namespace

HostTensor::HostTensor(DType dtype, Extents shape)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(byte_count(dtype_, shape_)) {}

HostTensor::HostTensor(DType dtype, Extents shape, std::span<const std::byte> bytes)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(bytes.begin(), bytes.end()) {
  check_byte_count(dtype_, shape_, bytes.size());
}

HostTensor HostTensor::borrowing(DType dtype, Extents shape, std::span<const std::byte> bytes) {
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % size_of(dtype) != 0) {
    return {dtype, std::move(shape), bytes};
  }
  check_byte_count(dtype, shape, bytes.size());
  HostTensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.borrowed_ = bytes;
  return tensor;
}

HostTensor HostTensor::from_floats(DType dtype, Extents shape, std::span<const float> values) {
  if (std::ssize(values) != element_count(shape)) {
    fail("shape {} has {} elements, but {} were given", shape, element_count(shape), values.size());
  }
  HostTensor tensor(dtype, std::move(shape));
  const FloatWriter writer(dtype, tensor.bytes());
  parallel_ranges(std::ssize(values), 1, [&](std::int64_t begin, std::int64_t end) {
    writer.write(begin, values.subspan(begin, end - begin));
  });
  return tensor;
}

HostTensor HostTensor::from_ints(std::span<const std::int32_t> values) {
  return {DType::I32, {std::ssize(values)}, std::as_bytes(values)};
}

std::span<std::byte> HostTensor::bytes() {
  if (!borrowed_.empty()) bytes_.assign(borrowed_.begin(), borrowed_.end());
  borrowed_ = {};
  return bytes_;
}

std::vector<float> HostTensor::to_floats() const {
  const FloatReader reader(dtype_, bytes());
  std::vector<float> values(reader.size());
  parallel_ranges(reader.size(), 1, [&](std::int64_t begin, std::int64_t end) {
    reader.read(begin, std::span(values).subspan(begin, end - begin));
  });
  return values;
}

void HostTensor::reshape(Extents shape) {
  check_byte_count(dtype_, shape, std::as_const(*this).bytes().size());
  shape_ = std::move(shape);
}

bool HostTensor::operator==(const HostTensor& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ &&
         std::ranges::equal(bytes(), other.bytes());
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
