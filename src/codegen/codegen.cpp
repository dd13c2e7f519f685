#include "codegen/codegen.hpp"

#include <algorithm>

#include "codegen/kernel_writer.hpp"

namespace qfuse::codegen {

namespace {

KernelSource generate_with(KernelWriter writer) {
  return std::visit([&](const auto& tile) { return generate(writer, tile); }, writer.plan().tile);
}

}  // namespace

KernelSource generate_kernel(const ir::Graph& graph, const plan::KernelPlan& kernel) {
  return generate_with({graph, kernel, Naming::OfFusion});
}

KernelSource generate_shared_kernel(const ir::Graph& graph, const plan::KernelPlan& kernel) {
  return generate_with({graph, kernel, Naming::OfKernel});
}

std::string translation_unit(std::span<const KernelSource> kernels) {
  std::set<std::string_view> headers;
  for (const KernelSource& kernel : kernels) {
    headers.insert(kernel.headers.begin(), kernel.headers.end());
  }
  // The other headers use its instructions if it comes before them.
  const bool is_native = std::ranges::any_of(kernels, &KernelSource::native_conversions);
  std::string text = is_native ? "#include \"ptx/native.cuh\"\n" : "";
  for (const std::string_view header : headers) text += fmt::format("#include \"{}\"\n", header);
  for (const KernelSource& kernel : kernels) text += "\n" + kernel.text;
  return text;
}

std::vector<std::string> sources_to_run(const plan::Planner& planner, const Sizes& sizes) {
  const plan::PlannedGraph& planned = planner.at(sizes);
  std::vector<std::string> sources;
  for (const plan::KernelPlan& kernel : planned.kernels(sizes))
    sources.push_back(translation_unit(generate_shared_kernel(planned.graph, kernel)));
  return sources;
}

}  // namespace qfuse::codegen
