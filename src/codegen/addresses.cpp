#include "codegen/addresses.hpp"

#include <algorithm>

#include "formats/dtypes.hpp"

namespace qfuse::codegen {
namespace {

using ir::Node;
using ir::NodeId;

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

// Follows a value back to the tensor that holds its elements.
class Source {
 public:
  Source(KernelWriter& writer, NodeId id)
      : writer_(writer),
        graph_(writer.graph()),
        id_(id),
        base_(writer.computes(id) ? graph_.base_of(id) : id),
        gap_(graph_.takes_row_stride(base_) ? writer.row_gap(base_) : "") {}

  std::string pointer() const { return writer_.input({base_}); }

  std::string index() const {
    const Shape& shape = graph_[id_].type.shape;
    std::string flat = broadcast_index(writer_, shape);
    if (id_ == base_ && gap_.empty()) return flat;
    if (flat != "i") flat = fmt::format("({})", flat);
    const std::string row = flat + then("/", product(writer_, std::span(shape).last(1)));
    if (id_ != base_)
      return index_of_view(row, fmt::format("{} % {}", flat, shape.back().constant));
    // Only a division by a size of the run costs enough to be worth a test.
    const std::string strided = fmt::format("{} + {} * {}", flat, row, gap_);
    return shape.back().is_fixed() ? strided
                                   : fmt::format("{} == 0 ? {} : {}", gap_, flat, strided);
  }

  // For a chunk that is consecutive in the value: the condition that it is so in memory, and
  // aligned. Empty if it always is.
  std::string when_consecutive(int chunk) const {
    if (id_ == base_ && gap_.empty()) return "";
    const Dim& columns = graph_[id_].type.shape.back();
    if (!columns.is_fixed()) {
      return fmt::format("{} == 0 || {} % {} == 0", gap_, writer_.extent(columns), chunk);
    }
    const bool within_rows = columns.constant % chunk == 0;
    if (id_ == base_) return within_rows ? "" : gap_ + " == 0";
    const auto is_aligned = [&](std::int64_t elements) {
      return elements * size_of(graph_[id_].type.dtype) % kVectorBytes == 0;
    };
    const std::optional<std::int64_t> first = first_column();
    return within_rows && first && is_aligned(*first) && is_aligned(base_columns()) ? "" : "false";
  }

 private:
  std::int64_t base_columns() const { return graph_[base_].type.shape.back().constant; }

  // Nothing if the columns are gathered.
  std::optional<std::int64_t> first_column() const {
    std::int64_t first = 0;
    for (NodeId id = id_; id != base_; id = graph_[id].operands[0]) {
      if (graph_[id].op == ir::Op::GatherColumns) return {};
      first += graph_[id].begin;
    }
    return first;
  }

  std::string gathered(const Node& gather, const std::string& position, const Dim& count) const {
    writer_.include("rowwise/gather.cuh");
    const std::array arguments{writer_.input({gather.operands[1]}), position, writer_.extent(count),
                               writer_.faults()};
    return fmt::format("gathered({})", fmt::join(arguments, ", "));
  }

  std::string index_of_view(std::string row, std::string column) const {
    for (NodeId id = id_; id != base_; id = graph_[id].operands[0]) {
      const Node& node = graph_[id];
      const Shape& source = graph_[node.operands[0]].type.shape;
      if (node.op == ir::Op::Gather) row = gathered(node, row, source[0]);
      if (node.op == ir::Op::GatherColumns) column = gathered(node, column, source.back());
      if (node.op == ir::Op::Slice) column += fmt::format(" + {}", node.begin);
    }
    return fmt::format("{} * ({}{}) + {}", row, base_columns(), then("+", gap_), column);
  }

  KernelWriter& writer_;
  const ir::Graph& graph_;
  NodeId id_;
  NodeId base_;
  std::string gap_;
};

// How a chunk of the kernel's shape lies in a value that may be broadcast.
std::string_view loader_for(const Shape& shape, const Shape& space, int chunk) {
  if (shape == space) return "load_consecutive";
  if (ir::fixed_count(shape) == 1) return "load_repeated";
  if (!space.back().is_fixed() || space.back().constant % chunk != 0) return "load_scattered";
  return shape.back() == space.back() ? "load_consecutive" : "load_repeated";
}

// The flat index within some consecutive dimensions of the kernel's shape.
std::string index_in_run(KernelWriter& writer, std::size_t begin, std::size_t end) {
  const std::span<const Dim> space = writer.segment().shape;
  // An epilogue knows both, and without a division the compiler sees which loads repeat.
  if (multiplies(writer.graph(), writer.segment())) {
    if (begin + 1 == space.size()) return "u64(column)";
    if (begin == 0 && end + 1 == space.size()) return "u64(token)";
  }
  std::string quotient = fmt::format("i{}", then("/", product(writer, space.subspan(end))));
  if (begin == 0) return quotient;
  return quotient + then("%", product(writer, space.subspan(begin, end - begin)));
}

}  // namespace

std::string stored_element(KernelWriter& writer, NodeId id) {
  const Source source(writer, id);
  const std::string pointer = source.pointer();
  return fmt::format("{}[{}]", pointer, source.index());
}

std::string load_chunk(KernelWriter& writer, NodeId id, int size) {
  const Source source(writer, id);
  const std::string_view loader =
      loader_for(writer.graph()[id].type.shape, writer.segment().shape, size);
  const std::string pointer = source.pointer();
  const std::string index = source.index();
  const std::string condition = loader == "load_consecutive" ? source.when_consecutive(size) : "";
  const Node& node = writer.graph()[id];
  std::string chunk = "chunk";
  if (node.pads && writer.computes(id)) {
    chunk = fmt::format("chunk.template before_padding<{}, {}>()",
                        writer.graph()[node.operands[0]].type.shape.back().constant, node.end);
  }
  return fmt::format("{}({}, {}, [&](u64 i) {{ return {}; }}{}{})", loader, pointer, chunk, index,
                     condition.empty() ? "" : ", ", condition);
}

std::string broadcast_index(KernelWriter& writer, const Shape& shape) {
  const std::span<const Dim> space = writer.segment().shape;
  if (shape == writer.segment().shape) return "i";
  Shape padded(space.size() - shape.size(), Dim(1));
  padded.insert(padded.end(), shape.begin(), shape.end());

  // Each run of dimensions that is not broadcast gives one term.
  std::vector<std::string> terms;
  for (std::size_t begin = 0; begin < space.size();) {
    std::size_t end = begin;
    while (end < space.size() && padded[end] == space[end]) ++end;
    const std::span<const Dim> run = space.subspan(begin, end - begin);
    if (ir::fixed_count(run) != 1) {
      const std::string term = index_in_run(writer, begin, end);
      terms.push_back(term + then("*", product(writer, std::span(padded).subspan(end))));
    }
    begin = end + 1;
  }
  return terms.empty() ? "i * 0" : fmt::format("{}", fmt::join(terms, " + "));
}

}  // namespace qfuse::codegen
