// What `qfuse` and `qfuse-bench` share in reading flags and in ending.
#pragma once

#include <CLI/CLI.hpp>

#include "formats/format_flags.hpp"
#include "qfuse/options.hpp"
#include "support/fail.hpp"
#include "support/numbers.hpp"

namespace qfuse::cli {

// Adds a flag that takes NAME=NUMBER,NAME=NUMBER.
template <class Map>
void add_assignments(CLI::App& app, const std::string& flag, Map& map, const std::string& help) {
  const auto parse = [&map, flag](const std::vector<std::string>& items) {
    for (const std::string& item : items) {
      const std::size_t equals = item.rfind('=');
      const auto number = number_in<typename Map::mapped_type>(item.substr(equals + 1));
      if (equals == std::string::npos || !number) {
        throw CLI::ValidationError(flag, fmt::format("'{}' is not NAME=NUMBER", item));
      }
      map[item.substr(0, equals)] = *number;
    }
  };
  app.add_option_function<std::vector<std::string>>(flag, parse, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NAME=N,...");
}

constexpr const char* kFormatHelp = "nf4, fp4, nvfp4, mxfp4, mxfp8, int4 or int2";

inline void add_format_flags(CLI::App& app, FormatFlags& flags) {
  app.add_option("--block", flags.block,
                 "Elements that share a scale: 64 for nf4 and fp4; 128 for int4 and int2, which "
                 "also take 'row'")
      ->transform(CLI::Transformer(std::map<std::string, int>{{"row", kWholeRow}}).description(""));
  app.add_flag("--nested", flags.nested, "Quantize the scales of nf4 or fp4 too");
  app.add_flag("--symmetric", flags.symmetric, "Give int4 or int2 no zero points");
  app.add_option("--scale-rule", flags.scale_rule,
                 "round-up (default) or floor, for mxfp4 and mxfp8");
}

// Checkpoints have no place for these.
inline void add_memory_format_flags(CLI::App& app, FormatFlags& flags) {
  app.add_flag("--float-zero-points", flags.float_zero_points,
               "Give int4 or int2 zero points that need not be whole");
  app.add_option("--scale-layout", flags.scale_layout, "linear (default) or swizzled");
}

inline void add_compile_flags(CLI::App& app, CompileOptions& options) {
  app.add_option("--arch", options.arch, "Plan for this architecture, such as sm_103a");
  app.add_option("--sm-count", options.sm_count, "Plan for so many SMs");
  app.add_option(
      "--tuned-for", options.tuned_for,
      "The GPU model whose tuning applies; '' for none. By default the GPU's, without --arch");
  app.add_option("--strategy", options.matmul_strategy,
                 "Force a matmul strategy: simt, mma, mma-large, wgmma, tcgen05 or dequantize");
  add_assignments(app, "--matmul-tile", options.matmul_tile, "Force fields of the matmul tile");
  add_assignments(app, "--rowwise-tile", options.rowwise_tile, "Force fields of the row-wise tile");
  app.add_flag("!--no-fuse", options.fuse, "Give every op its own kernel");
  app.add_flag("!--no-dependent-launch", options.dependent_launch, "Never overlap two kernels");
  app.add_flag("!--no-native", options.native_instructions,
               "Use no FP4 conversions, 256-bit loads or tuned tcgen05 kernels");
}

// Runs a program's body. A refusal is one line, with status 2 for flags and 1 for all else.
template <class Body>
int exit_status_of(const char* program, int argc, char** argv, Body body) noexcept {
  try {
    CLI::App app("", program);
    try {
      body(app, [&] { app.parse(argc, argv); });
    } catch (const CLI::Success& help) {
      return app.exit(help);
    }
    return 0;
  } catch (const CLI::ParseError& error) {
    std::cerr << program << ": " << error.what() << " (see --help)\n";
    return 2;
  } catch (const std::bad_alloc&) {
    std::cerr << program << ": out of host memory\n";
  } catch (const std::exception& error) {
    std::cerr << program << ": " << error.what() << '\n';
  }
  return 1;
}

}  // namespace qfuse::cli
