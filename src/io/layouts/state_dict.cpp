// The state_dict of a layer of qfuse.torch: the parts as they are, and their type as JSON.
#include "io/layouts/stored.hpp"

namespace qfuse::io {

std::optional<FoundWeight> recognize_state_dict(const ModelFiles& model, const std::string& key) {
  const std::optional<std::string> prefix = stem_of(key, "qfuse_weight_type");
  if (!prefix) return {};
  const WeightType type = WeightType::from_json(as_text(model.at(key).bytes));
  const auto read = [&model, prefix, type] {
    HostTensors parts;
    for (const TensorSpec& part : type.parts()) {
      parts.emplace(part.name, load_as(model, *prefix + part.name, part.dtype, part.shape));
    }
    return parts;
  };
  FoundWeight found{*prefix + "weight", type, {key}, read};
  for (const TensorSpec& part : type.parts()) found.keys.push_back(*prefix + part.name);
  return found;
}

}  // namespace qfuse::io
