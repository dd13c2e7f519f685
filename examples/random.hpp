#pragma once

#include <qfuse/tensor.hpp>
#include <random>
#include <vector>

inline qfuse::HostTensor random_bf16(std::int64_t rows, std::int64_t columns, float deviation) {
  static std::mt19937 engine(1);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(rows * columns);
  for (float& value : values) value = normal(engine);
  return qfuse::HostTensor::from_floats(qfuse::DType::BF16, {rows, columns}, values);
}
