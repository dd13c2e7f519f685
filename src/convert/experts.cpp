#include "convert/experts.hpp"

#include "convert/selection.hpp"
#include "support/fail.hpp"

namespace qfuse::convert {

bool is_named_as_experts(std::string_view name) {
  const auto has = [&](const char* word) { return name.find(word) != std::string_view::npos; };
  return (has("expert") || has("moe") || has("put_linear.weight")) && !name.ends_with("bias");
}

bool can_unstack(const io::ModelFiles& model, const std::string& name) {
  // The rows of gpt-oss's gate and up alternate. It is the one with biases.
  return is_one_of(leaf_of(name), {"gate_up_proj", "gate_proj", "up_proj", "down_proj"}) &&
         name.ends_with(fmt::format("experts.{}", leaf_of(name))) && !model.has(name + "_bias");
}

std::vector<std::string> layers_of_stack(const std::string& name, std::int64_t experts) {
  const std::string_view leaf = leaf_of(name);
  const std::vector leaves = leaf == "gate_up_proj"
                                 ? std::vector<std::string_view>{"gate_proj", "up_proj"}
                                 : std::vector{leaf};
  std::vector<std::string> names;
  for (std::int64_t expert = 0; expert < experts; ++expert) {
    for (const std::string_view each : leaves) {
      names.push_back(with_leaf(name, fmt::format("{}.{}.weight", expert, each)));
    }
  }
  return names;
}

}  // namespace qfuse::convert
