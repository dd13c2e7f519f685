#pragma once

#include <string>

#include "qfuse/program.hpp"
#include "support/once_map.hpp"

namespace qfuse::convert {

// The GPU for "cuda", the CPU for "cpu", and else the GPU if there is one.
class Backend {
 public:
  explicit Backend(const std::string& device, CompileOptions options = {});

  HostTensors run(const Fusion& fusion, const HostTensors& inputs, const Sizes& sizes = {}) const;

  const std::string& description() const { return description_; }

 private:
  CompileOptions options_;  // with a device only for the GPU
  std::string description_;
  mutable OnceMap<std::string, Program> programs_;
};

}  // namespace qfuse::convert
