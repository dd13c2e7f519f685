#include "plan/matmul_problem.hpp"

#include <algorithm>

#include "plan/operands.hpp"
#include "support/fail.hpp"

namespace qfuse::plan {
namespace {

// Decoding does not depend on how the scales were chosen.
std::optional<Format> as_decoded(std::optional<Format> format) {
  if (format) format->scale_rule = {};
  return format;
}

bool are_block_scaled(const ir::Node& matmul, const ir::Node& x, const ir::Type& weight) {
  // A last instruction of FP4 would otherwise read the padding of the scales.
  constexpr int kFp4Depth = 64;
  return weight.format && weight.format->kind == x.type.format->kind &&
         weight.format->layout == ScaleLayout::Swizzled && x.offsets == matmul.offsets &&
         x.type.shape.size() == 2 &&
         (info(*weight.format).bits == 8 || weight.shape.back().constant % kFp4Depth == 0);
}

}  // namespace

int token_class(std::int64_t tokens) {
  return static_cast<int>(std::lower_bound(kTokenClasses.begin(), kTokenClasses.end() - 1, tokens) -
                          kTokenClasses.begin());
}

MatmulProblem problem_of(const ir::Graph& graph, const ir::Node& matmul, int size_class) {
  const ir::Node& x = scaled_source(graph, matmul.operands[0]);
  const ir::Type& weight = scaled_source(graph, matmul.operands[1]).type;
  std::optional<Format> x_format = as_decoded(x.type.format);
  if (x_format && !are_block_scaled(matmul, x, weight)) x_format->layout = ScaleLayout::Linear;
  return {.most_tokens = kTokenClasses.at(size_class),
          .n = static_cast<int>(matmul.type.shape.back().constant),
          .k = static_cast<int>(weight.shape.back().constant),
          .activation = usual_product_dtype(x.type),
          .x_format = x_format,
          .format = as_decoded(weight.format),
          .weight_dtype = weight.dtype,
          .matrices = 1,
          .groups = matmul.offsets ? static_cast<int>(graph.group_count(matmul)) : 0};
}

std::string describe(const MatmulProblem& problem) {
  const auto operand = [](const std::optional<Format>& format, DType dtype) {
    return format ? qfuse::describe(*format) : std::string(name_of(dtype));
  };
  return fmt::format(
      "matmul of {}[up to {}, {}] by {}{}[{}{}, {}]", operand(problem.x_format, problem.activation),
      problem.most_tokens, problem.k, problem.matrices > 1 ? "two " : "",
      operand(problem.format, problem.weight_dtype),
      problem.groups > 0 ? fmt::format("{}, ", problem.groups) : "", problem.n, problem.k);
}

}  // namespace qfuse::plan
