// Which axis of a stored weight is K. Most are [N, K] or [E, N, K], but not all.
#pragma once

#include "io/model_files.hpp"

namespace qfuse::convert {

class Orientation {
 public:
  explicit Orientation(const io::ModelFiles& model);

  // A layer of GPT-2's kind, whose floats are [K, N].
  bool is_conv1d(const std::string& name) const;

  // For a float weight of the model. Refuses one that is transposed for no known reason.
  bool is_transposed(const std::string& name) const;

 private:
  bool is_transposed_stack(const std::string& name) const;

  const io::ModelFiles& model_;
  bool has_conv1d_;
};

// A size in config.json, or in its part for the text model.
std::optional<std::int64_t> config_size(const io::ModelFiles& model, const char* key);

// Each swaps the last two axes.
Extents transposed(Extents shape);
HostTensor transposed(const HostTensor& tensor);

}  // namespace qfuse::convert
