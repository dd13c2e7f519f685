#include "qfuse/checkpoint.hpp"

#include "io/layout.hpp"
#include "support/fail.hpp"

namespace qfuse {

struct Checkpoint::State {
  explicit State(const std::filesystem::path& path) : model(path) {}

  const io::ModelFiles model;
  const io::Inventory inventory = take_inventory(model);
};

Checkpoint::Checkpoint(const std::filesystem::path& path) : state_(std::make_shared<State>(path)) {}

std::map<std::string, WeightType> Checkpoint::weights() const {
  std::map<std::string, WeightType> types;
  for (const auto& [name, found] : state_->inventory.weights) types.emplace(name, found.type);
  return types;
}

Weight Checkpoint::weight(const std::string& name) const {
  const auto found = state_->inventory.weights.find(name);
  if (found == state_->inventory.weights.end()) {
    fail("'{}' has no quantized weight '{}'", state_->model.path().string(), name);
  }
  try {
    Weight weight = found->second.read();
    for (const std::string& key : found->second.keys) state_->model.release(key);
    return weight;
  } catch (const Error& error) {
    fail("tensor '{}': {}", name, error.what());
  }
}

std::vector<std::string> Checkpoint::tensors() const { return state_->inventory.others; }

HostTensor Checkpoint::tensor(const std::string& name) const {
  if (state_->inventory.weights.contains(name)) fail("'{}' is a quantized weight", name);
  HostTensor tensor = state_->model.file_of(name).load(name);
  state_->model.release(name);
  return tensor;
}

}  // namespace qfuse
