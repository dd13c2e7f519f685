// Which of a model's weights are quantized, going by their names.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "qfuse/format.hpp"
#include "qfuse/shape.hpp"

namespace qfuse::convert {

// "mlp.up_proj" for "mlp.up_proj.weight", and any other name as it is.
std::string_view layer_of(std::string_view name);

// "up_proj" for either.
std::string_view leaf_of(std::string_view name);

// The name of the same tensor in the layer beside it.
std::string with_leaf(std::string name, std::string_view leaf);

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names);

class Selection {
 public:
  // Refuses a pattern that matches none of `names`.
  Selection(std::vector<std::string> include, std::vector<std::string> exclude,
            const std::vector<std::string>& names);

  bool includes(const std::string& name) const;

  // Nothing for a weight that is wanted: no embedding, router or output head, unless included.
  std::optional<std::string> why_unwanted(const std::string& name) const;

 private:
  std::vector<std::string> include_;
  std::vector<std::string> exclude_;
};

// Nothing if the format can hold [..., N, K].
std::optional<std::string> why_unfit(Format format, const Extents& shape);

}  // namespace qfuse::convert
