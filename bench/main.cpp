#include "cli/command_line.hpp"
#include "measure.hpp"
#include "report.hpp"
#include "suites.hpp"

namespace qfuse::bench {
namespace {

struct Flags {
  std::string jsonl;
  Selection selection;
  CompileOptions options;
  std::string probe_cache;
};

Result measure(const Cell& cell, const CompileOptions& options) {
  Cell matmul = cell;
  matmul.op = "matmul";
  if (cell.op == "cold-compile") return measure_start(matmul, false);
  if (cell.op == "warm-start") return measure_start(matmul, true);
  if (cell.op == "host-launch") return measure_launch(matmul, options);
  return measure_kernels(cell, options);
}

void run(const Flags& flags) {
  const std::vector<Cell> cells = cells_of(flags.selection);
  if (!flags.probe_cache.empty()) return probe_start(cells.front(), flags.probe_cache);
  if (const std::optional<std::string> reason = why_no_gpu()) fail("a GPU is needed: {}", *reason);
  Report report(flags.jsonl);
  for (const Cell& cell : cells) report.add(cell, measure(cell, flags.options));
  report.print_means();
}

void add_flags(CLI::App& app, Flags& flags) {
  app.add_option("--jsonl", flags.jsonl, "Write one JSON line for each cell to this file");
  Selection& selection = flags.selection;
  app.add_option("--op", selection.ops, "By default, every op with a target")
      ->delimiter(',')
      ->check(CLI::IsMember(all_ops()));
  app.add_option("--format", selection.formats, cli::kFormatHelp)->delimiter(',');
  cli::add_format_flags(app, selection.format_flags);
  cli::add_layout_flag(app, selection.format_flags);
  app.add_option("--dtype", selection.dtypes, "bf16, f16 or f32")->delimiter(',');
  const auto add_sizes = [&](const char* flag, SizeList& sizes, const char* help) {
    app.add_option(flag, sizes, help)->delimiter(',')->check(CLI::PositiveNumber);
  };
  add_sizes("-m", selection.m, "A matmul's tokens; for other ops, rows in pairs with -k");
  add_sizes("-n", selection.n, "A matmul's weight rows, in pairs with -k");
  add_sizes("-k", selection.k, "Columns");
  add_sizes("--groups", selection.groups, "Experts");
  cli::add_compile_flags(app, flags.options);
  app.add_option("--probe-start", flags.probe_cache)->group("");
}

}  // namespace
}  // namespace qfuse::bench

int main(int argc, char** argv) {
  return qfuse::cli::exit_status_of("qfuse-bench", argc, argv, [](CLI::App& app, auto parse) {
    app.description("Checks qfuse's kernels, and times them beside the hardware's floor");
    qfuse::bench::Flags flags;
    qfuse::bench::add_flags(app, flags);
    parse();
    qfuse::bench::run(flags);
  });
}
