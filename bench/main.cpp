#include "cli/command_line.hpp"
#include "measure.hpp"
#include "report.hpp"

namespace qfuse::bench {
namespace {

using SizeList = std::vector<std::int64_t>;
using Shapes = std::vector<std::pair<std::int64_t, std::int64_t>>;

struct Flags {
  std::string jsonl;
  std::vector<std::string> ops{"quantize",     "grouped-quantize", "matmul",
                               "cold-compile", "warm-start",       "host-launch"};
  std::vector<std::string> formats;
  std::optional<int> block;
  std::string dtype = "bf16";
  SizeList m;
  SizeList n;
  SizeList k;
  SizeList groups;
  CompileOptions options;
  std::string probe_cache;
};

// What an op is timed on, unless the flags say otherwise.
struct Suite {
  std::vector<std::string> formats;
  SizeList tokens;  // empty unless it is a matmul
  Shapes shapes;    // [N, K] of a matmul, else [M, K]
  SizeList groups{0};
};

Suite suite_of(const std::string& op) {
  if (op == "grouped-quantize") return {{"nvfp4"}, {}, {{8192, 5120}}, {128}};
  if (op.ends_with("quantize")) {
    return {{"nf4", "fp4"}, {}, {{4096, 4096}, {11008, 4096}, {14336, 4096}, {8192, 8192}}};
  }
  if (!op.starts_with("matmul")) return {{"nf4"}, {16}, {{4096, 4096}}};
  return {{"nf4"},
          {1, 4, 8, 16},
          {{4096, 4096},
           {7168, 7168},
           {8192, 8192},
           {11008, 4096},
           {14336, 4096},
           {4096, 14336},
           {28672, 8192},
           {1024, 4096}}};
}

Suite with_flags(Suite suite, const Flags& flags) {
  const bool multiplies = !suite.tokens.empty();
  if (!flags.formats.empty()) suite.formats = flags.formats;
  if (!flags.groups.empty() && suite.groups[0] > 0) suite.groups = flags.groups;
  if (multiplies && !flags.m.empty()) suite.tokens = flags.m;
  const SizeList& rows = multiplies ? flags.n : flags.m;
  if (rows.size() != flags.k.size()) {
    fail("-{} and -k go in pairs, but there are {} and {}", multiplies ? 'n' : 'm', rows.size(),
         flags.k.size());
  }
  if (!rows.empty()) suite.shapes.clear();
  for (std::size_t i = 0; i < rows.size(); ++i) suite.shapes.emplace_back(rows[i], flags.k[i]);
  return suite;
}

void add_cells(const std::string& op, const Flags& flags, std::vector<Cell>& cells) {
  const Suite suite = with_flags(suite_of(op), flags);
  for (const std::string& name : suite.formats) {
    const Format format = format_named(name, flags.block);
    const DType dtype = dtype_named(flags.dtype);
    for (const auto& [rows, k] : suite.shapes) {
      for (const std::int64_t m : suite.tokens) cells.push_back({op, format, dtype, m, rows, k});
      if (!suite.tokens.empty()) continue;
      for (const std::int64_t groups : suite.groups)
        cells.push_back({op, format, dtype, rows, 0, k, groups});
    }
  }
}

Result measure(const Cell& cell, const CompileOptions& options) {
  Cell matmul = cell;
  matmul.op = "matmul";
  if (cell.op == "cold-compile") return measure_start(matmul, false);
  if (cell.op == "warm-start") return measure_start(matmul, true);
  if (cell.op == "host-launch") return measure_launch(matmul, options);
  return measure_kernels(cell, options);
}

void run(const Flags& flags) {
  std::vector<Cell> cells;
  for (const std::string& op : flags.ops) add_cells(op, flags, cells);
  if (!flags.probe_cache.empty()) return probe_start(cells.front(), flags.probe_cache);
  if (const std::optional<std::string> reason = why_no_gpu()) fail("a GPU is needed: {}", *reason);
  Report report(flags.jsonl);
  for (const Cell& cell : cells) report.add(cell, measure(cell, flags.options));
  report.print_means();
}

void add_flags(CLI::App& app, Flags& flags) {
  app.add_option("--jsonl", flags.jsonl, "Write one JSON line for each cell to this file");
  std::vector<std::string> ops = flags.ops;
  ops.insert(ops.end(), {"dequantize", "swiglu-quantize", "matmul-bias-silu"});
  app.add_option("--op", flags.ops, "By default, every op with a target")
      ->delimiter(',')
      ->check(CLI::IsMember(ops));
  app.add_option("--format", flags.formats, "nf4, fp4 or nvfp4")->delimiter(',');
  app.add_option("--block", flags.block, "Elements that share a scale");
  app.add_option("--dtype", flags.dtype, "bf16 (default), f16 or f32");
  const auto add_sizes = [&](const char* flag, SizeList& sizes, const char* help) {
    app.add_option(flag, sizes, help)->delimiter(',')->check(CLI::PositiveNumber);
  };
  add_sizes("-m", flags.m, "A matmul's tokens; for other ops, rows in pairs with -k");
  add_sizes("-n", flags.n, "A matmul's weight rows, in pairs with -k");
  add_sizes("-k", flags.k, "Columns");
  add_sizes("--groups", flags.groups, "Experts");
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
