#include <fstream>

#include "builtins/builtins.hpp"
#include "fuzz/targets.hpp"
#include "plan/planner.hpp"
#include "plan/rowwise_tiles.hpp"
#include "qfuse/program.hpp"
#include "runtime/tuning_file.hpp"
#include "support/json.hpp"

namespace qfuse::fuzz {
namespace {

// A quantize, and a matmul by its result.
Fusion layer() {
  return builtins::matmul(nf4(), {{DType::BF16, {48, 512}}, {256, 512}, DType::BF16, {}, {}});
}

Seeds seeds() {
  Seeds all;
  for (const char* const strategy :
       {"simt", "mma", "mma-large", "wgmma", "tcgen05", "dequantize"}) {
    const char* const arch = strategy == std::string("tcgen05") ? "sm_103a" : "sm_90a";
    const plan::Planner planner(layer().graph(),
                                {plan::architecture_named(arch), {.matmul_strategy = strategy}});
    const ir::Graph& graph = planner.smallest().graph;
    std::string& seed = all.emplace_back();
    for (const plan::KernelPlan& kernel : planner.smallest().kernels({})) {
      const plan::Segment& segment = *kernel.segment;
      const bool is_matmul = multiplies(graph, segment);
      const std::string name =
          is_matmul
              ? describe(plan::problem_of(graph, graph[*segment.anchor], plan::token_class(48)))
              : describe_rowwise(graph, segment, true);
      const Json entry{{"qfuse_tuning", 1},
                       {"gpu", arch},
                       {"source", runtime::kernel_source_digest()},
                       {"kernel", name},
                       {"strategy", is_matmul ? strategy : ""},
                       {"tile", plan::all_fields(kernel.tile)},
                       {"gain", 0.1}};
      seed += entry.dump() + "\n";
    }
  }
  return all;
}

void read(std::string_view input, const std::filesystem::path& folder) {
  std::ofstream(folder / "tuning.jsonl") << input;
  bool is_used = false;
  for (const char* const arch : {"sm_90a", "sm_103a"}) {
    const plan::Target target{plan::architecture_named(arch),
                              {.arch = arch},
                              runtime::read_tuning(folder / "tuning.jsonl", arch)};
    try {
      const Program program(target, layer());
      is_used |= program.plan().find("tuned") != std::string::npos;
      program.generated_source();
    } catch (const Error&) {
      require(false, "no tuning file stops a program");
    }
  }
  if (!is_used) fail("every entry was ignored");
}

}  // namespace

const Target kTuning{"tuning", seeds, read};

}  // namespace qfuse::fuzz
