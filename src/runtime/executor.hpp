// Loads a planned graph's kernels on one device, and launches them.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "codegen/codegen.hpp"
#include "qfuse/program.hpp"
#include "runtime/device.hpp"
#include "runtime/memory_map.hpp"

namespace qfuse::runtime {

// Everything about a program that needs no GPU.
struct PlannedGraph {
  ir::Graph graph;
  plan::Segmentation segmentation;
  plan::Architecture architecture;
  CompileOptions options;

  plan::KernelPlan plan_kernel(std::size_t segment, int size_class) const {
    return plan::plan_kernel(graph, segmentation.segments[segment], static_cast<int>(segment),
                             size_class, architecture, options);
  }
};

// Loading code is not safe while a stream is captured.
void refuse_capture(CUstream stream, const Sizes& sizes);

class Executor {
 public:
  explicit Executor(const PlannedGraph& planned);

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

  std::vector<Step> steps_for(const Sizes& sizes, std::optional<CUstream> stream) const;
  const LoadedKernel& load(std::size_t segment, int size_class) const;
  void launch_step(const Step& step, const MemoryMap& memory, const Sizes& sizes,
                   CUstream stream) const;

  const PlannedGraph& planned_;
  const Device& device_;
  device::Fault* status_;
  bool dependent_launch_;

  mutable OnceMap<std::pair<std::size_t, int>, LoadedKernel> kernels_;
  // Lets a prepared run find its kernels without a lock.
  mutable std::vector<std::array<std::atomic<const LoadedKernel*>, plan::kMaxSizeClasses>> ready_;
};

}  // namespace qfuse::runtime
