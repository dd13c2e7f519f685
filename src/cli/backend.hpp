#pragma once

#include <string>

#include "cli/commands.hpp"
#include "qfuse/fusion.hpp"
#include "qfuse/tensor.hpp"

namespace qfuse::cli {

// The GPU or the CPU, as --device chooses.
class Backend {
 public:
  explicit Backend(const std::string& device);

  HostTensors run(const Fusion& fusion, const HostTensors& inputs, const Sizes& sizes = {},
                  const CompileOptions& options = {}) const;

  const std::string& description() const { return description_; }

 private:
  bool on_gpu_ = false;
  std::string description_;
};

void refuse_to_overwrite(const std::string& input, const std::string& output);

}  // namespace qfuse::cli
