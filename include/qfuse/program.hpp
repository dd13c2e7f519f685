#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "qfuse/device.hpp"
#include "qfuse/fusion.hpp"
#include "qfuse/options.hpp"
#include "qfuse/tensor.hpp"

namespace qfuse {

namespace plan {
struct Target;
}

/// Device memory for values that pass between kernels. Concurrent runs need one each.
struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

/// A fusion's kernels for one GPU. Copies share them, and any thread may use one.
class Program {
 public:
  Program(const Fusion& fusion, const CompileOptions& options);
  Program(const plan::Target& target, const Fusion& fusion);  ///< for qfuse's own tools

  /// Compiles and loads the kernels for these sizes, so that a run only launches.
  /// A run does this itself when needed, except under stream capture.
  void prepare(const Sizes& sizes = {}) const;

  /// Puts the kernels for all sizes from `least` to `most` into the cache on disk, for a machine
  /// that is to compile nothing. It needs no GPU, and gives the number of kernels.
  std::size_t fill_cache(const Sizes& least, const Sizes& most) const;

  /// Checks every tensor, then launches on `stream` and returns.
  /// If a workspace is needed and none is given, one is allocated in stream order.
  /// `sizes` is for symbols that no tensor's shape shows.
  void run(const Tensors& inputs, const Tensors& outputs, Stream stream = nullptr,
           Workspace workspace = {}, const Sizes& sizes = {}) const;

  /// Copies the inputs to the GPU, runs, waits, and copies the outputs back.
  /// `sizes` is for symbols that no input's shape shows.
  HostTensors run_from_host(const HostTensors& inputs, const Sizes& sizes = {}) const;

  /// Throws if a finished run met a fault that only the device can see, such as bad offsets.
  /// It does not wait. Each run starts with this check.
  void check() const;

  /// The GPU that it runs on.
  int device() const;

  std::vector<TensorSpec> inputs(const Sizes& sizes = {}) const;
  std::vector<TensorSpec> outputs(const Sizes& sizes = {}) const;
  /// It is enough for all smaller sizes too.
  std::size_t workspace_bytes(const Sizes& sizes = {}) const;

  /// JSON: the kernels, their tiles, and why.
  std::string plan(const Sizes& sizes = {}) const;
  /// CUDA that nvcc compiles as it stands.
  std::string source(const Sizes& sizes = {}) const;
  /// The part of source() that is particular to this fusion.
  std::string generated_source(const Sizes& sizes = {}) const;
  /// For the architecture of the plan.
  std::string ptx(const Sizes& sizes = {}) const;
  std::string cubin(const Sizes& sizes = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

inline Program compile(const Fusion& fusion, const CompileOptions& options = {}) {
  return {fusion, options};
}

}  // namespace qfuse
