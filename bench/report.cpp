#include "report.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "formats/formats.hpp"
#include "runtime/device.hpp"
#include "testing/commit.hpp"

namespace qfuse::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kRow = "{:<27}{:<34}{:<6}{:>6}{:>7}{:>7}{:>7}{:>11}{:>9}{:>7}{:>9}{:>9}\n";

Json or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }
Json or_null(std::int64_t size) { return size > 0 ? Json(size) : Json(); }

std::string_view format_name(const Cell& cell) {
  return has_format(cell) ? name_of(cell.format.kind) : name_of(cell.dtype);
}

std::string or_blank(const char* format, std::optional<double> value) {
  return value ? fmt::format(fmt::runtime(format), *value) : "";
}

double geometric_mean(const std::vector<double>& values) {
  double logarithms = 0;
  for (const double value : values) logarithms += std::log(value);
  return std::exp(logarithms / static_cast<double>(values.size()));
}

}  // namespace

Report::Report(const std::string& jsonl_path) {
  if (!jsonl_path.empty()) {
    jsonl_.open(jsonl_path);
    if (!jsonl_) fail("cannot write '{}'", jsonl_path);
  }
  fmt::print("{}; times in microseconds\n", runtime::Device::get().name());
  fmt::print(kRow, "op", "format", "dtype", "m", "n", "k", "groups", "median", "floor", "share",
             "cuBLAS", "error");
}

void Report::add(const Cell& cell, const Result& result) {
  std::optional<double> share;
  if (result.floor_us && result.error) {
    share = 100 * *result.floor_us / result.times.median_us;
    const std::string name = fmt::format("{} {}{} {}", cell.op, format_name(cell),
                                         cell.format.nested ? " nested" : "", name_of(cell.dtype));
    // Past 16 tokens for a matrix, reading the weights is no longer a matmul's only cost.
    if (!is_layer_of_experts(cell) &&
        (!is_matmul(cell) || cell.m <= 16 * std::max<std::int64_t>(cell.groups, 1))) {
      shares_of_floor_[name].push_back(*share);
    } else if (result.cublas_us) {
      speeds_[{name, cell.m}].push_back(*result.cublas_us / result.times.median_us);
    }
  }
  Format shown = cell.format;
  shown.scale_dtype.reset();
  fmt::print(kRow, cell.op, has_format(cell) ? describe(shown) : "", name_of(cell.dtype), cell.m,
             cell.n, cell.k, cell.groups, or_blank("{:.2f}", result.times.median_us),
             or_blank("{:.2f}", result.floor_us), or_blank("{:.0f}%", share),
             or_blank("{:.1f}", result.cublas_us), or_blank("{:.5f}", result.error));
  std::fflush(stdout);
  if (!jsonl_.is_open()) return;
  jsonl_ << Json{{"op", cell.op},
                 {"format", format_name(cell)},
                 {"dtype", name_of(cell.dtype)},
                 {"m", cell.m},
                 {"n", or_null(cell.n)},
                 {"k", cell.k},
                 {"groups", or_null(cell.groups)},
                 {"group_rows", result.group_rows},
                 {"block", has_format(cell) ? Json(cell.format.block) : Json()},
                 {"nested", cell.format.nested},
                 {"symmetric", cell.format.symmetric},
                 {"float_zero_points", cell.format.float_zero_points},
                 {"scale_layout", name_of(cell.groups > 0 && cell.n == 0 ? ScaleLayout::Grouped
                                                                         : cell.format.layout)},
                 {"median_us", result.times.median_us},
                 {"p10_us", result.times.p10_us},
                 {"p90_us", result.times.p90_us},
                 {"floor_us", or_null(result.floor_us)},
                 {"cublas_us", or_null(result.cublas_us)},
                 {"error", or_null(result.error)},
                 {"gpu", runtime::Device::get().name()},
                 {"commit", testing::build_commit()}}
         << '\n'
         << std::flush;
  if (!jsonl_) fail("cannot write the JSON lines");
}

void Report::print_means() const {
  for (const auto& [name, shares] : shares_of_floor_) {
    fmt::print("{}: {:.1f}% of the floor, the geometric mean of {} cells; the worst is {:.1f}%\n",
               name, geometric_mean(shares), shares.size(), std::ranges::min(shares));
  }
  for (const auto& [key, speeds] : speeds_) {
    fmt::print(
        "{}, M = {}: {:.2f} times cuBLAS' speed, the geometric mean of {} cells; the worst is "
        "{:.2f}\n",
        key.first, key.second, geometric_mean(speeds), speeds.size(), std::ranges::min(speeds));
  }
}

}  // namespace qfuse::bench
