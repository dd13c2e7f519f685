#include "cli/fusion_source.hpp"
#include "convert/backend.hpp"
#include "ir/graph.hpp"
#include "qfuse/program.hpp"
#include "qfuse/safetensors.hpp"
#include "support/atomic_files.hpp"
#include "support/fail.hpp"

namespace qfuse::cli {
namespace {

constexpr const char* kArchitectureWithoutGpu = "sm_103a";

std::string emitted(const SizedFusion& source, CompileOptions options, const std::string& emit) {
  if (emit == "ir") return source.fusion.to_string();
  if (emit == "json") return source.fusion.to_json();
  const bool assumed = options.arch.empty() && !gpu_available();
  if (assumed) options.arch = kArchitectureWithoutGpu;
  const Program program = compile(source.fusion, options);
  std::string text = emit == "plan"   ? program.plan(source.sizes)
                     : emit == "cuda" ? program.source(source.sizes)
                     : emit == "ptx"  ? program.ptx(source.sizes)
                                      : program.cubin(source.sizes);
  if (assumed) fmt::print(stderr, "qfuse: no GPU and no --arch, so this is for {}\n", options.arch);
  return text;
}

}  // namespace

void run(const FusionFlags& flags, const FileFlags& files) {
  refuse_to_overwrite(files.input, files.output);
  refuse_to_overwrite(flags.fusion, files.output);
  const io::SafetensorsReader file(files.input);
  const SizedFusion source = fusion_from(flags, &file);
  HostTensors inputs;
  for (const ir::Port& port : source.fusion.graph().input_ports()) {
    inputs.emplace(port.name, file.borrow(port.name));
  }

  const convert::Backend backend(files.device, flags.options);
  const HostTensors outputs = backend.run(source.fusion, inputs, source.sizes);
  save_safetensors(files.output, outputs);

  fmt::print("device: {}\n", backend.description());
  for (const auto& item : file.tensors()) {
    if (!inputs.contains(item.first)) fmt::print("not used: {}\n", printable(item.first));
  }
  for (const auto& [name, tensor] : outputs) {
    fmt::print("wrote {}: {}{}\n", printable(name), name_of(tensor.dtype()), tensor.shape());
  }
}

void dump(const FusionFlags& flags, const std::string& emit, const std::string& output) {
  refuse_to_overwrite(flags.fusion, output);
  const std::string text = emitted(fusion_from(flags, nullptr), flags.options, emit);
  if (!output.empty()) return write_file(output, text);
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write to standard output");
  }
}

void fill_cache(FusionFlags flags, std::pair<std::int64_t, std::int64_t> tokens) {
  flags.quantize_weight = true;
  flags.m = tokens.first;
  const SizedFusion least = fusion_from(flags, nullptr);
  flags.m = tokens.second;
  const std::size_t count = compile(least.fusion, flags.options)
                                .fill_cache(least.sizes, fusion_from(flags, nullptr).sizes);
  fmt::print("M = {} to {} takes {} kernels\n", tokens.first, tokens.second, count);
  show_cache();
}

}  // namespace qfuse::cli
