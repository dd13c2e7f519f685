#pragma once

#include <string>

#include "qfuse/fusion.hpp"
#include "qfuse/options.hpp"
#include "qfuse/tensor.hpp"

namespace qfuse::convert {

// The GPU for "cuda", the CPU for "cpu", and else the GPU if there is one.
class Backend {
 public:
  explicit Backend(const std::string& device);

  HostTensors run(const Fusion& fusion, const HostTensors& inputs, const Sizes& sizes = {},
                  CompileOptions options = {}) const;

  const std::string& description() const { return description_; }

 private:
  std::optional<int> gpu_;
  std::string description_;
};

}  // namespace qfuse::convert
