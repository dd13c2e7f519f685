#pragma once

#include "qfuse/qfuse.hpp"

namespace qfuse::test {

// A norm and a matmul on one device: two kernels and a workspace, for up to kMostRows. Its tensors
// are zeros.
struct ZeroLayer {
  static constexpr std::int64_t kMostRows = 300;
  static constexpr std::int64_t kWidth = 256;

  static Fusion fusion() {
    Fusion f;
    const Value rows = f.input("x", DType::BF16, {"m", kWidth});
    f.output("y", matmul(rows - row_mean(rows), f.input("w", DType::BF16, {kWidth, kWidth})));
    return f;
  }

  explicit ZeroLayer(std::optional<int> device = {})
      : x(DType::BF16, {kMostRows, kWidth}, device),
        w(DType::BF16, {kWidth, kWidth}, device),
        y(DType::BF16, {kMostRows, kWidth}, device) {}

  void run(const Program& program, std::int64_t m, Stream stream = nullptr) const {
    program.run({{"x", x.data(), DType::BF16, {m, kWidth}}, w.named("w")},
                {{"y", y.data(), DType::BF16, {m, kWidth}}}, stream);
  }

  DeviceTensor x;
  DeviceTensor w;
  DeviceTensor y;
};

}  // namespace qfuse::test
