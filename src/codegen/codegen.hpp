#pragma once

#include <set>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "plan/planner.hpp"

namespace qfuse::codegen {

enum class Special { ElementCount, RowCount, StatusWord };

// The elements between the rows of a strided input.
struct RowGap {
  ir::NodeId input;

  bool operator==(const RowGap&) const = default;
};

// Matrices of bytes as the copy engine reads them, in boxes that are `box_lines` of 128 bytes wide.
struct TensorMap {
  ir::NodeId tensor;
  std::int64_t row_bytes;
  std::optional<std::int64_t> rows{};  // by default those of the kernel
  std::int64_t matrices = 1;           // more only with boxes of one line
  int box_rows;
  int box_lines;
  bool is_remainder = false;  // if so, a box has only the rows that whole boxes leave at the end

  bool operator==(const TensorMap&) const = default;
};

// A kernel takes one struct: its tensor maps, then 8-byte fields. A string is the size of that
// symbol.
using Argument = std::variant<ir::Buffer, std::string, RowGap, Special, TensorMap>;

constexpr std::size_t kMaxArgumentWords = 512;
constexpr std::size_t kTensorMapWords = 16;

struct KernelSource {
  std::string name;
  std::set<std::string_view> headers;
  std::string text;
  std::vector<Argument> arguments;
  bool native_conversions = false;
};

// With the numbers and names that the fusion has, for people to read.
KernelSource generate_kernel(const ir::Graph& graph, const plan::KernelPlan& kernel);

// The same without them, so that like kernels of any fusions have one text, and are compiled once.
KernelSource generate_shared_kernel(const ir::Graph& graph, const plan::KernelPlan& kernel);

// The kernels' texts, after the #include lines that they need.
std::string translation_unit(std::span<const KernelSource> kernels);

inline std::string translation_unit(const KernelSource& kernel) {
  return translation_unit({&kernel, 1});
}

// What a run with these sizes compiles.
std::vector<std::string> sources_to_run(const plan::Planner& planner, const Sizes& sizes);

}  // namespace qfuse::codegen
