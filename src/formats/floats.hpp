// Floats of any dtype as fp32, a run at a time, so that no fp32 copy of a tensor is needed.
#pragma once

#include <cstdint>
#include <span>

#include "qfuse/dtype.hpp"

namespace qfuse {

class FloatReader {
 public:
  FloatReader(DType dtype, std::span<const std::byte> bytes);

  std::int64_t size() const { return size_; }
  void read(std::int64_t first, std::span<float> values) const { read_(data_, first, values); }

 private:
  const std::byte* data_;
  std::int64_t size_;
  void (*read_)(const std::byte*, std::int64_t, std::span<float>) = nullptr;
};

class FloatWriter {
 public:
  FloatWriter(DType dtype, std::span<std::byte> bytes);

  std::int64_t size() const { return size_; }
  void write(std::int64_t first, std::span<const float> values) const {
    write_(data_, first, values);
  }

 private:
  std::byte* data_;
  std::int64_t size_;
  void (*write_)(std::byte*, std::int64_t, std::span<const float>) = nullptr;
};

}  // namespace qfuse
