#include "codegen/codegen.hpp"

#include <algorithm>

#include "codegen/kernel_writer.hpp"

namespace qfuse::codegen {

KernelSource generate_kernel(const ir::Graph& graph, const plan::KernelPlan& kernel) {
  KernelWriter writer(graph, kernel);
  return std::visit([&](const auto& tile) { return generate(writer, tile); }, kernel.tile);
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

}  // namespace qfuse::codegen
