#include <algorithm>
#include <future>

#include "cli/command_line.hpp"
#include "measure.hpp"
#include "report.hpp"
#include "suites.hpp"
#include "testing/together.hpp"

namespace qfuse::bench {
namespace {

struct Flags {
  std::string jsonl;
  Selection selection;
  CompileOptions options;
  std::string probe_cache;
};

bool times_the_host(const Cell& cell) {
  return cell.op == "cold-compile" || cell.op == "warm-start" || cell.op == "host-launch";
}

Result measure_host(const Cell& cell, const CompileOptions& options) {
  Cell matmul = cell;
  matmul.op = "matmul";
  if (cell.op == "host-launch") return measure_launch(matmul, options);
  return measure_start(matmul, cell.op == "warm-start");
}

// Compiling and making inputs take longer than timing, so other cores do both ahead.
void time_kernels(const std::vector<Cell>& cells, const CompileOptions& options, Report& report) {
  if (cells.empty()) return;
  std::vector<Program> programs;
  programs.reserve(cells.size());
  for (const Cell& cell : cells) programs.push_back(compile(fusion_of(cell), options));
  testing::prepare_together(programs);

  std::future<Workload> next = std::async(std::launch::async, workload_of, cells[0]);
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const Workload work = next.get();
    if (i + 1 < cells.size()) next = std::async(std::launch::async, workload_of, cells[i + 1]);
    report.add(cells[i], measure_kernels(cells[i], work, options));
  }
}

void run(const Flags& flags) {
  std::vector<Cell> cells = cells_of(flags.selection);
  if (!flags.probe_cache.empty()) return probe_start(cells.front(), flags.probe_cache);
  if (const std::optional<std::string> reason = why_no_gpu()) fail("a GPU is needed: {}", *reason);
  Report report(flags.jsonl);
  const auto host_cells =
      std::stable_partition(cells.begin(), cells.end(), std::not_fn(times_the_host));
  time_kernels({cells.begin(), host_cells}, flags.options, report);
  for (auto cell = host_cells; cell != cells.end(); ++cell) {
    report.add(*cell, measure_host(*cell, flags.options));
  }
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
  cli::add_memory_format_flags(app, selection.format_flags);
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
