#include "cli/command_line.hpp"
#include "cli/commands.hpp"

namespace qfuse::cli {
namespace {

struct Flags {
  FusionFlags fusion;
  FileFlags files;
  std::string emit = "cuda";
};

void add_format(CLI::App& command, FusionFlags& flags) {
  command.add_option("--format", flags.format, kFormatHelp);
  add_format_flags(command, flags.format_flags);
}

void add_fusion_flags(CLI::App& command, FusionFlags& flags) {
  command
      .add_option("FUSION", flags.fusion,
                  "A JSON file, or quantize, grouped-quantize, matmul or grouped-matmul")
      ->required();
  add_format(command, flags);
  add_memory_format_flags(command, flags.format_flags);
  command.add_option("--offsets", flags.offsets,
                     "How groups are listed: starts (default), vllm or pytorch");
  command.add_option("--dtype", flags.dtype, "bf16 (default), f16 or f32; run uses its inputs'");
  command.add_option("-m", flags.m, "Rows (16); run uses its inputs' sizes");
  command.add_option("-n", flags.n, "Weight rows (4096)");
  command.add_option("-k", flags.k, "Columns (4096)");
  command.add_option("--groups", flags.groups, "Experts (8)");
  command.add_flag("--compute-global-scale", flags.compute_global_scale,
                   "Compute NVFP4's global scale instead of reading it");
  add_assignments(command, "--size", flags.sizes, "Sizes of a fusion file's symbols");
  add_compile_flags(command, flags.options);
}

void add_file_flags(CLI::App& command, const char* input_flag, FileFlags& files) {
  command.add_option(input_flag, files.input, "The .safetensors file to read")->required();
  command.add_option("-o,--output", files.output, "The .safetensors file to write")->required();
  command.add_option("--device", files.device, "By default the GPU, else the CPU")
      ->check(CLI::IsMember({"cuda", "cpu"}));
}

void add_commands(CLI::App& app, Flags& flags) {
  CLI::App* command = app.add_subcommand("quantize", "Quantize the linear weights of a file");
  add_file_flags(*command, "IN", flags.files);
  add_format(*command, flags.fusion);
  command->get_option("--format")->required();
  command->callback([&] {
    quantize_file(flags.files,
                  flags.fusion.format_flags.applied_to(flags.fusion.format.value_or("")));
  });

  command = app.add_subcommand("dequantize", "Turn a file's quantized weights back into floats");
  add_file_flags(*command, "IN", flags.files);
  command->callback([&] { dequantize_file(flags.files); });

  command = app.add_subcommand("run", "Run a fusion on the tensors of a file");
  add_fusion_flags(*command, flags.fusion);
  add_file_flags(*command, "--inputs", flags.files);
  command->callback([&] { run(flags.fusion, flags.files); });

  command = app.add_subcommand("dump", "Print a fusion, its plan or its kernels");
  add_fusion_flags(*command, flags.fusion);
  command->add_flag("--bias", flags.fusion.bias, "Give the matmul a bias");
  command->add_option("--emit", flags.emit, "What to print (cuda)")
      ->check(CLI::IsMember({"ir", "json", "plan", "cuda", "ptx", "cubin"}));
  command->add_option("-o,--output", flags.files.output, "A file instead of standard output");
  command->callback([&] { dump(flags.fusion, flags.emit, flags.files.output); });

  command = app.add_subcommand("cache", "Show or clear the kernels kept on disk");
  command->require_subcommand(1);
  command->add_subcommand("info", "Show the folder and its size")->callback(show_cache);
  command->add_subcommand("clear", "Remove the kernels, and no other file")->callback(clear_cache);

  command = app.add_subcommand("info", "Show the GPU, NVRTC and the cache, or a file's tensors");
  command->add_option("FILE", flags.files.input, "A .safetensors file");
  command->callback(
      [&] { flags.files.input.empty() ? show_info() : show_file_info(flags.files.input); });
}

}  // namespace
}  // namespace qfuse::cli

int main(int argc, char** argv) {
  qfuse::cli::Flags flags;
  return qfuse::cli::exit_status_of("qfuse", argc, argv, [&](CLI::App& app, auto parse) {
    app.description("Fused low-bit kernels for NVIDIA GPUs, compiled at run time");
    app.set_version_flag("--version", QFUSE_VERSION);
    app.require_subcommand(0, 1);
    qfuse::cli::add_commands(app, flags);
    parse();
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A command");
  });
}
