#include <algorithm>

#include "codegen/kernel_writer.hpp"

namespace qfuse::codegen {
namespace {

// Empty for a product of 1.
std::string product(KernelWriter& writer, std::span<const Dim> dims) {
  std::vector<std::string> factors;
  std::int64_t constant = 1;
  for (const Dim& dim : dims) {
    if (dim.is_fixed()) {
      constant *= std::max<std::int64_t>(dim.constant, 1);  // an empty tensor is never launched
    } else {
      factors.push_back(writer.size(dim.symbol));
    }
  }
  if (constant != 1) factors.push_back(fmt::to_string(constant));
  return fmt::format(fmt::runtime(factors.size() > 1 ? "({})" : "{}"), fmt::join(factors, " * "));
}

std::string then(std::string_view op, const std::string& operand) {
  return operand.empty() ? "" : fmt::format(" {} {}", op, operand);
}

}  // namespace

std::string broadcast_index(KernelWriter& writer, const Shape& shape) {
  const std::span<const Dim> space = writer.segment().shape;
  Shape padded(space.size() - shape.size(), Dim(1));
  padded.insert(padded.end(), shape.begin(), shape.end());

  // Each run of dimensions that is not broadcast gives one term.
  std::vector<std::string> terms;
  for (std::size_t begin = 0; begin < space.size();) {
    std::size_t end = begin;
    while (end < space.size() && padded[end] == space[end]) ++end;
    const std::span<const Dim> run = space.subspan(begin, end - begin);
    if (ir::fixed_count(run) != 1) {
      std::string term = fmt::format("i{}", then("/", product(writer, space.subspan(end))));
      if (begin > 0) term += then("%", product(writer, run));
      terms.push_back(term + then("*", product(writer, std::span(padded).subspan(end))));
    }
    begin = end + 1;
  }
  return terms.empty() ? "i * 0" : fmt::format("{}", fmt::join(terms, " + "));
}

}  // namespace qfuse::codegen
