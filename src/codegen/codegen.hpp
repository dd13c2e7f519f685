#pragma once

#include <set>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "plan/plan.hpp"

namespace qfuse::codegen {

enum class Special { ElementCount, RowCount, StatusWord };

// The elements between the rows of a strided input.
struct RowGap {
  ir::NodeId input;

  bool operator==(const RowGap&) const = default;
};

// A kernel takes one struct of 8-byte fields. A string is the size of that symbol.
using Argument = std::variant<ir::Buffer, std::string, RowGap, Special>;

constexpr std::size_t kMaxArguments = 512;

struct KernelSource {
  std::set<std::string_view> headers;
  std::string text;
  std::vector<Argument> arguments;
};

KernelSource generate_kernel(const ir::Graph& graph, const plan::KernelPlan& kernel);

// The kernels' texts, after the #include lines that they need.
std::string translation_unit(std::span<const KernelSource> kernels);

}  // namespace qfuse::codegen
