#include "runtime/target.hpp"

#include "plan/strategy.hpp"
#include "runtime/native_check.hpp"
#include "runtime/tuning_file.hpp"
#include "support/environment.hpp"

namespace qfuse::runtime {
namespace {

constexpr int kMostSms = 4096;

const Device& device_for(const CompileOptions& options) {
  try {
    return Device::get(options.device);
  } catch (const Error& error) {
    fail("{}; without a GPU, name an architecture such as sm_103a to compile for", error.what());
  }
}

}  // namespace

plan::Target target_for(CompileOptions options) {
  plan::strategy_named(options.matmul_strategy);  // refuses an unknown one
  if (is_switched_on("QFUSE_NO_NATIVE")) options.native_instructions = false;
  const Device* const gpu = options.arch.empty() ? &device_for(options) : nullptr;
  plan::Architecture arch =
      gpu != nullptr ? gpu->architecture() : plan::architecture_named(options.arch);
  arch.sm_count = options.sm_count.value_or(arch.sm_count);
  if (arch.sm_count < 1 || arch.sm_count > kMostSms) {
    fail("cannot plan for {} SMs; allowed: 1 to {}", arch.sm_count, kMostSms);
  }
  const bool native = options.native_instructions &&
                      (gpu != nullptr ? passes_native_check(*gpu) : arch.has_tcgen05());
  plan::Tuning tuning = load_tuning(options.tuned_for.value_or(gpu != nullptr ? gpu->name() : ""));
  return {arch, std::move(options), std::move(tuning), native};
}

}  // namespace qfuse::runtime
