// What a cell is compared with, timed in the same way as the cell.
#pragma once

#include <cstddef>
#include <optional>

#include "cell.hpp"

namespace qfuse::bench {

// The best of several plain streaming kernels that move so many bytes.
double floor_us(std::size_t read_bytes, std::size_t written_bytes);

// The dense product in the cell's dtype. Nothing if cuBLAS is not installed.
std::optional<double> cublas_us(const Cell& cell);

}  // namespace qfuse::bench
