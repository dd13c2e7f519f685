#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "qfuse/weight.hpp"

namespace qfuse {

/// A .safetensors file, or a Hugging Face model folder. It is mapped, and tensors are read when
/// asked for, by any thread. A quantized layout that qfuse does not know is refused.
class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& path);

  /// By the name of the float tensor that each stands for, such as "layers.0.q_proj.weight".
  std::map<std::string, WeightType> weights() const;
  Weight weight(const std::string& name) const;

  /// Those that are no part of a quantized weight.
  std::vector<std::string> tensors() const;
  HostTensor tensor(const std::string& name) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace qfuse
