#include "suites.hpp"

#include <algorithm>

#include "support/fail.hpp"

namespace qfuse::bench {
namespace {

using Shapes = std::vector<std::pair<std::int64_t, std::int64_t>>;
using Formats = std::vector<Format>;

// Every combination of its lists is a cell.
struct Suite {
  std::string op;
  Formats formats;
  Shapes shapes;  // [N, K] of a matmul, else [M, K]
  SizeList groups{0};
  std::vector<DType> dtypes{DType::BF16};
  SizeList tokens{};  // empty unless it is a matmul
};

Formats every_format() {
  Formats formats{nested(nf4()), nested(fp4())};
  for (int block = 32; block <= 4096; block *= 2) {
    formats.insert(formats.end(), {nf4(block), fp4(block)});
  }
  for (const ScaleLayout layout : {ScaleLayout::Linear, ScaleLayout::Swizzled}) {
    formats.insert(formats.end(), {nvfp4(layout), mxfp4(layout), mxfp8(layout)});
  }
  for (const int block : {32, 64, 128, kWholeRow}) {
    formats.insert(formats.end(),
                   {qint4(block), symmetric(qint4(block)), qint2(block), symmetric(qint2(block))});
  }
  return formats;
}

// An op's first suite is the one that flags change.
std::vector<Suite> suites_with_targets() {
  const Formats usual{nf4(), fp4(), nvfp4(), mxfp4(), mxfp8(), qint4(), qint2()};
  const Formats swizzled{nvfp4(ScaleLayout::Swizzled), mxfp4(ScaleLayout::Swizzled),
                         mxfp8(ScaleLayout::Swizzled)};
  const Formats grouped{nvfp4(), mxfp4(), mxfp8()};
  const Shapes activations{{8192, 5120}};
  const Shapes layers{{4096, 4096},  {7168, 7168},  {8192, 8192},  {11008, 4096},
                      {14336, 4096}, {4096, 14336}, {28672, 8192}, {1024, 4096}};
  const std::vector other_dtypes{DType::F16, DType::F32};

  std::vector<Suite> suites;
  for (const char* const op : {"quantize", "dequantize"}) {
    suites.push_back({op, every_format(), {{4096, 4096}, {8192, 8192}}});
    suites.push_back({op, {nf4(), fp4(), nested(nf4())}, {{11008, 4096}, {14336, 4096}}});
    suites.push_back({op, swizzled, {{8192, 5120}, {16384, 7168}}});
    suites.push_back({op, every_format(), activations, {0}, other_dtypes});
  }
  suites.push_back(
      {"computed-scale-quantize", {nvfp4()}, {{4096, 4096}, {8192, 5120}, {16384, 7168}}});
  suites.push_back({"computed-scale-quantize", {nvfp4()}, activations, {0}, other_dtypes});
  suites.push_back({"grouped-quantize", grouped, {{8192, 5120}, {16384, 7168}}, {16, 128, 256}});
  suites.push_back({"grouped-quantize", grouped, {{128, 7168}}, {256}});
  suites.push_back({"grouped-quantize", grouped, activations, {128}, other_dtypes});
  for (const char* const op : {"swiglu-quantize", "rmsnorm-quantize"}) {
    suites.push_back({op, usual, activations});
    suites.push_back({op, {swizzled[0]}, activations, {0}, {DType::BF16, DType::F16, DType::F32}});
  }
  const Formats four_and_two_bits{nf4(), fp4(), qint4(), nvfp4(), mxfp4(), qint2()};
  suites.push_back({"matmul", four_and_two_bits, layers, {0}, {DType::BF16}, {1, 4, 8, 16, 32}});
  const Formats four_bits{nf4(), qint4(), nvfp4()};
  const std::vector bf16{DType::BF16};
  // A cell that reaches the power limit would slow a lighter one after it.
  for (const SizeList& tokens : {SizeList{64, 128, 256}, {1024}, {4096}}) {
    suites.push_back({"matmul", four_bits, layers, {0}, bf16, tokens});
  }
  suites.push_back(
      {"grouped-matmul", four_bits, {{1536, 2048}}, {128}, bf16, {64, 512, 2048, 8192}});
  suites.push_back(
      {"grouped-matmul", four_bits, {{8192, 5120}}, {16}, bf16, {64, 256, 1024, 8192}});
  suites.push_back({"matmul-bias-silu-residual", {nf4()}, layers, {0}, {DType::BF16}, {1, 16}});
  for (const char* const op : {"cold-compile", "warm-start", "host-launch"}) {
    suites.push_back({op, {nf4()}, {{4096, 4096}}, {0}, {DType::BF16}, {16}});
  }
  return suites;
}

std::vector<Suite> all_suites() {
  std::vector<Suite> suites = suites_with_targets();
  for (const char* const op : {"swiglu-halves-quantize", "geglu-quantize"}) {
    suites.push_back({op, {nvfp4()}, {{8192, 5120}}});
  }
  for (const char* const op : {"gather-quantize", "grouped-dequantize", "group-scales"}) {
    suites.push_back({op, {nvfp4()}, {{8192, 5120}}, {128}});
  }
  // The sizes of Qwen3-30B-A3B, and of Llama 4 Maverick.
  suites.push_back(
      {"moe-top8", {nvfp4()}, {{768, 2048}}, {128}, {DType::BF16}, {1, 16, 256, 4096}});
  suites.push_back(
      {"moe-top1", {nvfp4()}, {{8192, 5120}}, {128}, {DType::BF16}, {16, 1024, 16384}});
  Suite layers = *std::ranges::find(suites, "matmul-bias-silu-residual", &Suite::op);
  layers.tokens = {1, 4, 8, 16};
  for (const char* const op :
       {"matmul-bias-silu", "matmul-gated", "matmul-unquantized", "matmul-nvfp4-x"}) {
    layers.op = op;
    suites.push_back(layers);
  }
  return suites;
}

bool changes_suites(const Selection& asked) {
  return !asked.formats.empty() || asked.format_flags.any() || !asked.dtypes.empty() ||
         !asked.m.empty() || !asked.n.empty() || !asked.k.empty() || !asked.groups.empty();
}

Suite changed(Suite suite, const Selection& asked) {
  std::vector<std::string> names = asked.formats;
  if (names.empty() && asked.format_flags.any()) names.emplace_back(name_of(suite.formats[0].kind));
  if (!names.empty()) suite.formats.clear();
  for (const std::string& name : names)
    suite.formats.push_back(asked.format_flags.applied_to(name));
  if (!asked.dtypes.empty()) suite.dtypes.clear();
  for (const std::string& name : asked.dtypes) suite.dtypes.push_back(dtype_named(name));

  const bool multiplies = !suite.tokens.empty();
  if (!asked.groups.empty() && suite.groups[0] > 0) suite.groups = asked.groups;
  if (multiplies && !asked.m.empty()) suite.tokens = asked.m;
  const SizeList& rows = multiplies ? asked.n : asked.m;
  if (rows.size() != asked.k.size()) {
    fail("-{} and -k go in pairs, but there are {} and {}", multiplies ? 'n' : 'm', rows.size(),
         asked.k.size());
  }
  if (!rows.empty()) suite.shapes.clear();
  for (std::size_t i = 0; i < rows.size(); ++i) suite.shapes.emplace_back(rows[i], asked.k[i]);
  return suite;
}

void add_cells(const Suite& suite, std::vector<Cell>& cells) {
  for (const DType dtype : suite.dtypes) {
    for (const Format format : suite.formats) {
      for (const auto& [rows, k] : suite.shapes) {
        for (const std::int64_t groups : suite.groups) {
          const Cell cell{suite.op, for_source(format, dtype), dtype, rows, 0, k, groups};
          if (suite.tokens.empty()) cells.push_back(cell);
          for (const std::int64_t m : suite.tokens) {
            cells.push_back({cell.op, cell.format, dtype, m, rows, k, groups});
          }
        }
      }
    }
  }
}

std::vector<std::string> ops_of(const std::vector<Suite>& suites) {
  std::vector<std::string> ops;
  for (const Suite& suite : suites) {
    if (ops.empty() || ops.back() != suite.op) ops.push_back(suite.op);
  }
  return ops;
}

}  // namespace

std::vector<std::string> all_ops() { return ops_of(all_suites()); }

std::vector<Cell> cells_of(const Selection& selection) {
  const std::vector<Suite> suites = all_suites();
  std::vector<Cell> cells;
  for (const std::string& op :
       selection.ops.empty() ? ops_of(suites_with_targets()) : selection.ops) {
    for (const Suite& suite : suites) {
      if (suite.op != op) continue;
      add_cells(changed(suite, selection), cells);
      if (changes_suites(selection)) break;
    }
  }
  return cells;
}

}  // namespace qfuse::bench
