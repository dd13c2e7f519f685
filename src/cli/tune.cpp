#include "cli/commands.hpp"
#include "cli/fusion_source.hpp"
#include "runtime/tuning_file.hpp"
#include "support/atomic_files.hpp"

namespace qfuse::cli {
namespace {

constexpr int kAnySms = 128;

std::vector<tune::Case> cases_of(FusionFlags flags, const TuneFlags& tuning, int sm_count) {
  std::vector<tune::Case> cases;
  const auto add_fusion = [&] {
    const SizedFusion source = fusion_from(flags, nullptr);
    cases.push_back({flags.fusion, source.fusion, source.sizes});
  };
  if (!flags.fusion.empty() && tuning.tokens.empty()) add_fusion();
  for (const std::int64_t tokens : tuning.tokens) {
    flags.m = tokens;
    add_fusion();
  }
  if (tuning.layers.empty() && tuning.presets.empty()) return cases;
  const tune::Operands operands{flags.format_flags.applied_to(flags.format.value_or("nf4")),
                                dtype_named(flags.dtype.value_or("bf16")), flags.quantize_x};
  for (tune::Layer layer : tuning.layers) {
    layer.groups = flags.groups.value_or(0);
    add_cases(cases, layer, operands);
  }
  for (const std::string& preset : tuning.presets) add_preset(cases, preset, operands, sm_count);
  return cases;
}

}  // namespace

void tune_kernels(const FusionFlags& flags, const TuneFlags& tuning) {
  refuse_to_overwrite(flags.fusion, tuning.settings.jsonl);
  refuse_to_overwrite(runtime::tuning_path().value_or(""), tuning.settings.jsonl);
  jobs_of(cases_of(flags, tuning, kAnySms));  // refuses bad cases before the GPU is asked for
  tune::tune([&](int sm_count) { return cases_of(flags, tuning, sm_count); }, tuning.settings);
}

}  // namespace qfuse::cli
