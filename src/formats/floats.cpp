#include "formats/floats.hpp"

#include <algorithm>

#include "formats/dispatch.hpp"

namespace qfuse {

FloatReader::FloatReader(DType dtype, std::span<const std::byte> bytes)
    : data_(bytes.data()), size_(bytes.size() / size_of(dtype)) {
  with_float_type(dtype, [&]<class T>(T) {
    read_ = [](const std::byte* data, std::int64_t first, std::span<float> values) {
      const std::span stored(reinterpret_cast<const T*>(data) + first, values.size());
      std::ranges::transform(stored, values.begin(), [](T x) { return device::widen(x); });
    };
  });
}

FloatWriter::FloatWriter(DType dtype, std::span<std::byte> bytes)
    : data_(bytes.data()), size_(bytes.size() / size_of(dtype)) {
  with_float_type(dtype, [&]<class T>(T) {
    write_ = [](std::byte* data, std::int64_t first, std::span<const float> values) {
      std::ranges::transform(values, reinterpret_cast<T*>(data) + first,
                             [](float x) { return device::narrow<T>(x); });
    };
  });
}

}  // namespace qfuse
