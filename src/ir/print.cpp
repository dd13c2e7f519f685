#include <iomanip>
#include <ostream>
#include <sstream>

#include "ir/graph.hpp"
#include "qfuse/fusion.hpp"
#include "support/fail.hpp"

namespace qfuse {

std::ostream& operator<<(std::ostream& stream, const Fusion& fusion) {
  const ir::Graph& graph = fusion.graph();
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    std::vector<std::string> arguments;
    if (node.op == ir::Op::Input)
      arguments.push_back((std::ostringstream() << std::quoted(node.name)).str());
    if (node.op == ir::Op::Constant) arguments.push_back(fmt::to_string(node.constant));
    for (const ir::NodeId operand : node.operands) arguments.push_back(fmt::format("v{}", operand));
    for (const auto& [name, member] : ir::kNamedOperands) {
      if (node.*member) arguments.push_back(fmt::format("{} = v{}", name, *(node.*member)));
    }
    if (node.op == ir::Op::Slice) arguments.push_back(fmt::format("{}, {}", node.begin, node.end));
    if (node.convention != OffsetConvention{})
      arguments.push_back(fmt::format("convention = {}", name_of(node.convention)));
    stream << fmt::format("v{}: {} = {}({})\n", id, describe(node.type), info(node.op).name,
                          fmt::join(arguments, ", "));
  }
  for (const ir::Output& output : graph.outputs()) {
    stream << "output " << std::quoted(output.name) << " = v" << output.node << '\n';
  }
  return stream;
}

std::string Fusion::to_string() const { return (std::ostringstream() << *this).str(); }

}  // namespace qfuse
