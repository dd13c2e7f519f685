#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "qfuse/dtype.hpp"
#include "qfuse/shape.hpp"

namespace qfuse {

/// A named view of the caller's row-major memory. It owns nothing.
struct Tensor {
  std::string name;
  const void* data = nullptr;
  DType dtype = DType::F32;
  Extents shape;
  /// In elements; dense if left out. The rows of a float input may lie any multiple of 16 bytes
  /// apart.
  Extents strides{};
};

using Tensors = std::vector<Tensor>;

/// What a program expects under one name.
struct TensorSpec {
  std::string name;
  DType dtype = DType::F32;
  Extents shape;
};

/// A row-major tensor that owns its host memory.
class HostTensor {
 public:
  HostTensor() : HostTensor(DType::F32, {0}) {}

  /// Filled with zeros.
  HostTensor(DType dtype, Extents shape);
  HostTensor(DType dtype, Extents shape, std::span<const std::byte> bytes);

  /// Reads `bytes` in place, so they must outlive it and its copies. Writing makes them its own.
  static HostTensor borrowing(DType dtype, Extents shape, std::span<const std::byte> bytes);

  /// Rounds `values` to a float `dtype`.
  static HostTensor from_floats(DType dtype, Extents shape, std::span<const float> values);
  static HostTensor from_ints(std::span<const std::int32_t> values);

  DType dtype() const { return dtype_; }
  const Extents& shape() const { return shape_; }
  std::span<std::byte> bytes();
  std::span<const std::byte> bytes() const { return borrowed_.empty() ? bytes_ : borrowed_; }
  std::vector<float> to_floats() const;

  /// To a shape with as many elements.
  void reshape(Extents shape);

  bool operator==(const HostTensor& other) const;

 private:
  DType dtype_;
  Extents shape_;
  std::vector<std::byte> bytes_;
  std::span<const std::byte> borrowed_;
};

using HostTensors = std::map<std::string, HostTensor, std::less<>>;

/// The RMS of (actual - expected), divided by the RMS of expected.
double relative_rms_error(const HostTensor& actual, const HostTensor& expected);

}  // namespace qfuse
