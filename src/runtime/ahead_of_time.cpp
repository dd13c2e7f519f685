#include "runtime/ahead_of_time.hpp"

#include <numeric>

#include "codegen/codegen.hpp"
#include "jit/cubins.hpp"
#include "runtime/native_check.hpp"
#include "support/parallel.hpp"

namespace qfuse::runtime {
namespace {

// A graph, one of its segments, and a size class.
using KernelId = std::tuple<const plan::PlannedGraph*, std::size_t, int>;

std::vector<KernelId> kernels_at(const plan::Planner& planner, const Sizes& sizes) {
  const plan::PlannedGraph& planned = planner.at(sizes);
  std::vector<KernelId> kernels;
  kernels.reserve(planned.segmentation.segments.size());
  for (const plan::Segment& segment : planned.segmentation.segments) {
    kernels.emplace_back(&planned, kernels.size(),
                         work_of(planned.graph, segment, sizes).size_class);
  }
  return kernels;
}

// A size class never shrinks as a size grows. So if the two corners of a box of sizes have the same
// kernels, all of it has.
void collect(const plan::Planner& planner, const Sizes& least, const Sizes& most,
             std::set<KernelId>& found) {
  const std::vector<KernelId> first = kernels_at(planner, least);
  found.insert(first.begin(), first.end());
  if (first == kernels_at(planner, most)) return;
  Sizes grown = least;
  for (const auto& [symbol, size] : most) {
    grown[symbol] = size;
    if (first == kernels_at(planner, grown)) continue;
    Sizes lower_most = most;
    Sizes upper_least = least;
    lower_most[symbol] = std::midpoint(least.at(symbol), size);
    upper_least[symbol] = lower_most[symbol] + 1;
    collect(planner, least, lower_most, found);
    return collect(planner, upper_least, most, found);
  }
}

}  // namespace

std::size_t fill_cache(const plan::Planner& planner, const Sizes& least, const Sizes& most) {
  for (const auto& [symbol, size] : most) {
    if (!least.contains(symbol)) fail("'{}' has a largest size, but no smallest", symbol);
    if (least.at(symbol) > size)
      fail("the range of '{}' is empty: {} to {}", symbol, least.at(symbol), size);
  }
  std::set<KernelId> kernels;
  collect(planner, least, most, kernels);

  std::set<std::string> distinct;
  for (const auto& [planned, segment, size_class] : kernels) {
    plan::KernelPlan kernel = planned->plan_kernel(segment, size_class);
    distinct.insert(
        codegen::translation_unit(codegen::generate_shared_kernel(planned->graph, kernel)));
    kernel.native_conversions = false;  // in case they fail their check
    distinct.insert(
        codegen::translation_unit(codegen::generate_shared_kernel(planned->graph, kernel)));
  }
  const plan::Architecture& arch = planner.target().arch;
  if (arch.has_tcgen05()) distinct.insert(native_check_source());
  const std::vector sources(distinct.begin(), distinct.end());
  run_together(sources.size(), [&](std::size_t i) { jit::store_ahead(sources[i], arch.name); });
  return sources.size();
}

}  // namespace qfuse::runtime
