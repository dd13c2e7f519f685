#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "qfuse/dtype.hpp"
#include "qfuse/format.hpp"
#include "testing/timing.hpp"

namespace qfuse::bench {

// One thing to time. A matmul is x [m, k] by W [n, k], or by one W for each group. A layer of
// experts takes m tokens of width k through experts of width n. All other ops work on [m, k].
struct Cell {
  std::string op;
  Format format;
  DType dtype = DType::BF16;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t groups = 0;
};

inline bool is_matmul(const Cell& cell) { return cell.op.find("matmul") != std::string::npos; }
inline bool is_layer_of_experts(const Cell& cell) { return cell.op.starts_with("moe"); }
inline bool has_format(const Cell& cell) { return cell.op != "matmul-unquantized"; }

using testing::Times;

struct Result {
  Times times;
  std::optional<double> floor_us{};
  std::optional<double> cublas_us{};
  std::optional<double> error{};
  std::vector<std::int64_t> group_rows{};
};

}  // namespace qfuse::bench
