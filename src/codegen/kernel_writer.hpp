// What the generators of all kernels share: arguments, names, and the text of the fused math.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "codegen/codegen.hpp"

namespace qfuse::codegen {

// For kernels that have nothing to do before they may read their inputs.
constexpr std::string_view kPrologue =
    "  let_next_kernel_start();\n  wait_for_earlier_kernels();\n\n";

enum class Naming { OfFusion, OfKernel };

class KernelWriter {
 public:
  KernelWriter(const ir::Graph& graph, const plan::KernelPlan& kernel, Naming naming)
      : graph_(graph), kernel_(kernel), naming_(naming) {}

  const ir::Graph& graph() const { return graph_; }
  const plan::KernelPlan& plan() const { return kernel_; }
  const plan::Segment& segment() const { return *kernel_.segment; }
  bool computes(ir::NodeId id) const;
  void include(std::string_view header) { source_.headers.insert(header); }

  // What stands for a node in identifiers, such as v<number>.
  int number(ir::NodeId id);

  // Each adds an argument if it is new, and returns the expression that reads it.
  std::string input(ir::Buffer buffer);
  std::string output(ir::Buffer buffer);
  std::string size(const std::string& symbol);
  std::string element_count();
  std::string row_count();
  std::string extent(const Dim& dim);
  std::string row_gap(ir::NodeId input);
  std::string tensor_map(const TensorMap& map);  // a pointer; before all other arguments
  std::string faults();                          // the FaultReport

  std::string_view type_of(ir::NodeId id) const;

  // A statement that defines v<number>, for a constant or pointwise node.
  std::string define_value(ir::NodeId id);

  // A statement that defines v<number> as `expression`, rounded to the node's dtype.
  std::string define_rounded(ir::NodeId id, std::string_view expression);

  // If so, that also defines raw<number>. An epilogue rounds two of those at once as it stores
  // them.
  bool stores_unrounded(ir::NodeId id) const;

  KernelSource finish(std::string_view config, std::string_view body);

 private:
  std::string suffix_for(std::string_view name) const;
  std::string argument(Argument argument, std::string_view type, std::string name);
  std::string buffer_argument(ir::Buffer buffer, std::string_view qualifier);

  const ir::Graph& graph_;
  const plan::KernelPlan& kernel_;
  Naming naming_;
  std::map<ir::NodeId, int> numbers_;
  KernelSource source_;
  std::vector<std::string> argument_names_;
  std::size_t argument_words_ = 0;
  std::string fields_;
  std::string fault_report_;
};

std::string float_literal(float value);
std::string config_constant(std::string_view name, std::int64_t value);

KernelSource generate(KernelWriter& writer, const plan::RowwiseTile& tile);
KernelSource generate(KernelWriter& writer, const plan::SimtTile& tile);
KernelSource generate(KernelWriter& writer, const plan::MmaTile& tile);
KernelSource generate(KernelWriter& writer, const plan::LargeTile& tile);
KernelSource generate(KernelWriter& writer, const plan::Tcgen05Tile& tile);

}  // namespace qfuse::codegen
