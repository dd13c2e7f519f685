#include "cli/command_line.hpp"
#include "cli/commands.hpp"

namespace qfuse::cli {
namespace {

struct Flags {
  FusionFlags fusion;
  FileFlags files;
  ConvertOptions conversion;
  TuneFlags tuning;
  std::string emit = "cuda";
  std::pair<std::int64_t, std::int64_t> token_range{1, 4096};
};

void add_format(CLI::App& command, FusionFlags& flags) {
  command.add_option("--format", flags.format, kFormatHelp);
  add_format_flags(command, flags.format_flags);
}

// All but -m, which commands take in different ways.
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
  command.add_option("-n", flags.n, "Weight rows (4096)");
  command.add_option("-k", flags.k, "Columns (4096)");
  command.add_option("--groups", flags.groups, "Experts (8)");
  command.add_flag("--compute-global-scale", flags.compute_global_scale,
                   "Compute NVFP4's global scale instead of reading it");
  command.add_flag("--quantize-x", flags.quantize_x,
                   "Quantize a matmul's x to the weight's format");
  add_assignments(command, "--size", flags.sizes, "Sizes of a fusion file's symbols");
}

void add_program_flags(CLI::App& command, FusionFlags& flags) {
  add_fusion_flags(command, flags);
  command.add_option("-m", flags.m, "Rows (16); run uses its inputs' sizes");
  add_compile_flags(command, flags.options);
}

// `text` is a part of the `form` that a flag takes.
std::int64_t size_in(const std::string& text, const char* flag, const char* form) {
  const std::int64_t size = number_in<std::int64_t>(text).value_or(0);
  if (size > 0) return size;
  throw CLI::ValidationError(flag,
                             fmt::format("'{}' is not a size above 0; the form is {}", text, form));
}

tune::Layer layer_in(const std::string& text) {
  constexpr const char* kForm = "NAME:N:K:M1,M2,...";
  const std::vector<std::string> parts = CLI::detail::split(text, ':');
  if (parts.size() != 4)
    throw CLI::ValidationError("--case", fmt::format("'{}' is not {}", text, kForm));
  tune::Layer layer{
      parts[0], size_in(parts[1], "--case", kForm), size_in(parts[2], "--case", kForm), {}};
  for (const std::string& tokens : CLI::detail::split(parts[3], ',')) {
    layer.tokens.push_back(size_in(tokens, "--case", kForm));
  }
  return layer;
}

void add_tune(CLI::App& app, Flags& flags) {
  CLI::App& command =
      *app.add_subcommand("tune", "Check and time tiles on this GPU, and keep the best");
  TuneFlags& tuning = flags.tuning;
  add_fusion_flags(command, flags.fusion);
  CLI::Option* const fusion = command.get_option("FUSION")->required(false);
  command.get_option("--groups")->check(CLI::PositiveNumber);
  command.add_option("-m", tuning.tokens, "Rows of FUSION (16)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::PositiveNumber)
      ->needs(fusion);
  const auto add_layers = [&](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) tuning.layers.push_back(layer_in(text));
  };
  command
      .add_option_function<std::vector<std::string>>("--case", add_layers,
                                                     "A matmul; a grouped one with --groups")
      ->allow_extra_args(false)
      ->type_name("NAME:N:K:M1,M2,...");
  command.add_option("--preset", tuning.presets, "Ready cases")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(tune::preset_names()));
  command.add_option("--jsonl", tuning.settings.jsonl,
                     "Add a JSON line for each kernel to this file");
  command.add_option("--require-gpu", tuning.settings.required_gpu,
                     "Refuse any other GPU, such as with B300");
  tune::Effort& effort = tuning.settings.effort;
  const CLI::Range count(1, 1000);
  command.add_option("--candidates", effort.candidates, "The most for each kernel (20)")
      ->check(count);
  command.add_option("--warm-ups", effort.warm_ups, "Calls before timing (20)")->check(count);
  command.add_option("--rounds", effort.rounds, "Samples of each candidate (7)")->check(count);
  command.callback([&] {
    if (flags.fusion.fusion.empty() && tuning.layers.empty() && tuning.presets.empty()) {
      throw CLI::RequiredError("FUSION, --case or --preset");
    }
    tune_kernels(flags.fusion, tuning);
  });
}

void add_cache(CLI::App& app, Flags& flags) {
  CLI::App& cache = *app.add_subcommand("cache", "Show, fill or clear the kernels kept on disk");
  cache.require_subcommand(1);
  cache.add_subcommand("info", "Show the folder and its size")->callback(show_cache);
  cache.add_subcommand("clear", "Remove the kernels, and no other file")->callback(clear_cache);

  CLI::App& fill =
      *cache.add_subcommand("fill", "Compile ahead of time; with --arch, on any machine");
  add_fusion_flags(fill, flags.fusion);
  const auto set_range = [&](const std::string& text) {
    const std::size_t colon = text.find(':');
    flags.token_range = {size_in(text.substr(0, colon), "-m", "FIRST:LAST"),
                         size_in(text.substr(colon + 1), "-m", "FIRST:LAST")};
  };
  fill.add_option_function<std::string>("-m", set_range, "The range of rows (1:4096)")
      ->type_name("FIRST:LAST");
  fill.add_flag("--bias", flags.fusion.bias, "Give the matmul a bias");
  add_compile_flags(fill, flags.fusion.options);
  fill.callback([&] { fill_cache(flags.fusion, flags.token_range); });
}

void add_file_flags(CLI::App& command, const char* input_flag, const std::string& what,
                    FileFlags& files) {
  command.add_option(input_flag, files.input, "The " + what + " to read")->required();
  command.add_option("-o,--output", files.output, "The " + what + " to write")->required();
  command.add_option("--device", files.device, "By default the GPU, else the CPU")
      ->check(CLI::IsMember({"cuda", "cpu"}));
}

void add_conversions(CLI::App& app, Flags& flags) {
  constexpr const char* kModel = "model folder or .safetensors file";
  CLI::App* command = app.add_subcommand("quantize", "Quantize the linear weights of a model");
  add_file_flags(*command, "IN", kModel, flags.files);
  add_format(*command, flags.fusion);
  command->get_option("--format")->required();
  const auto add_patterns = [&](const char* flag, std::vector<std::string>& patterns,
                                const char* help) {
    command->add_option(flag, patterns, help)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("PATTERN,...");
  };
  add_patterns("--include", flags.conversion.include, "Quantize these too, such as lm_head");
  add_patterns("--exclude", flags.conversion.exclude,
               "Leave these in floats, such as 'layers.0' or '*_proj'");
  command->callback([&] {
    const FormatFlags& format = flags.fusion.format_flags;
    flags.conversion.fit_block = !format.block;
    quantize_model(flags.files, format.applied_to(flags.fusion.format.value_or("")),
                   flags.conversion);
  });

  command = app.add_subcommand("dequantize", "Turn a model's quantized weights back into floats");
  add_file_flags(*command, "IN", kModel, flags.files);
  command->callback([&] { dequantize_model(flags.files); });
}

void add_commands(CLI::App& app, Flags& flags) {
  add_conversions(app, flags);

  CLI::App* command = app.add_subcommand("run", "Run a fusion on the tensors of a file");
  add_program_flags(*command, flags.fusion);
  add_file_flags(*command, "--inputs", ".safetensors file", flags.files);
  command->callback([&] { run(flags.fusion, flags.files); });

  command = app.add_subcommand("dump", "Print a fusion, its plan or its kernels");
  add_program_flags(*command, flags.fusion);
  command->add_flag("--bias", flags.fusion.bias, "Give the matmul a bias");
  command->add_option("--emit", flags.emit, "What to print (cuda)")
      ->check(CLI::IsMember({"ir", "json", "plan", "cuda", "ptx", "cubin"}));
  command->add_option("-o,--output", flags.files.output, "A file instead of standard output");
  command->callback([&] { dump(flags.fusion, flags.emit, flags.files.output); });

  add_tune(app, flags);
  add_cache(app, flags);

  command = app.add_subcommand("info", "Show the GPU, NVRTC and the cache, or a model's tensors");
  command->add_option("MODEL", flags.files.input, "A model folder or .safetensors file");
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
