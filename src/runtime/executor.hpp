// Loads a fusion's kernels on one device, and launches them.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "codegen/codegen.hpp"
#include "plan/planner.hpp"
#include "qfuse/program.hpp"
#include "runtime/device.hpp"
#include "runtime/memory_map.hpp"

namespace qfuse::runtime {

// Loading code is not safe while a stream is captured.
void refuse_capture(CUstream stream, const Sizes& sizes);

class Executor {
 public:
  explicit Executor(const plan::Planner& planner);

  const Device& device() const { return device_; }
  void prepare(const Sizes& sizes) const;
  void run(const ir::Binding& binding, CUstream stream, Workspace workspace) const;
  void check() const;

 private:
  struct LoadedKernel {
    plan::KernelPlan plan;
    std::vector<codegen::Argument> arguments;
    CUfunction function;
  };

  struct Step {
    const LoadedKernel* kernel;
    plan::Work work;
    plan::LaunchShape shape;
  };

  // Of one planned graph.
  struct Kernels {
    explicit Kernels(const plan::PlannedGraph& graph)
        : planned(graph), ready(graph.segmentation.segments.size()) {}

    const plan::PlannedGraph& planned;
    mutable OnceMap<std::pair<std::size_t, int>, LoadedKernel> loaded;
    // Lets a prepared run find its kernels without a lock.
    mutable std::vector<std::array<std::atomic<const LoadedKernel*>, plan::kMaxSizeClasses>> ready;
  };

  const Kernels& kernels_for(const Sizes& sizes) const;
  std::vector<Step> steps_for(const Kernels& kernels, const Sizes& sizes,
                              std::optional<CUstream> stream) const;
  LoadedKernel load(const plan::PlannedGraph& planned, std::size_t segment, int size_class) const;
  void launch_step(const Step& step, const MemoryMap& memory, const Sizes& sizes,
                   CUstream stream) const;

  const plan::Planner& planner_;
  const Device& device_;
  device::Fault* status_;
  bool dependent_launch_;
  Kernels smallest_;
  mutable OnceMap<const plan::PlannedGraph*, Kernels> others_;
};

}  // namespace qfuse::runtime
