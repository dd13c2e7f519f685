#include "convert/selection.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "support/fail.hpp"

namespace qfuse::convert {
namespace {

bool matches(const std::string& pattern, const std::string& name) {
  return fnmatch(fmt::format("*.{}.*", pattern).c_str(), fmt::format(".{}.", name).c_str(), 0) == 0;
}

bool any_matches(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const auto& pattern) { return matches(pattern, name); });
}

// What a layer is, if its usual name says that it should stay in floats.
std::optional<std::string> protected_role(std::string_view name) {
  const std::string_view layer = layer_of(name);
  const std::string_view leaf = leaf_of(name);
  if (leaf.find("embed") != std::string_view::npos || leaf.ends_with("_emb") ||
      is_one_of(leaf, {"wte", "wpe", "shared", "relative_attention_bias"})) {
    return "an embedding";
  }
  if (is_one_of(leaf, {"gate", "router", "shared_expert_gate", "wg"}) ||
      layer.find(".router.") != std::string_view::npos) {
    return "a router";
  }
  if (is_one_of(leaf, {"lm_head", "score", "classifier"}) || is_one_of(layer, {"output", "head"}) ||
      layer.ends_with("predictions.decoder") || layer.ends_with("lm_head.decoder")) {
    return "the output head";
  }
  return {};
}

}  // namespace

std::string_view layer_of(std::string_view name) {
  return name.ends_with(".weight") ? name.substr(0, name.rfind('.')) : name;
}

std::string_view leaf_of(std::string_view name) {
  const std::string_view layer = layer_of(name);
  return layer.substr(layer.rfind('.') + 1);
}

std::string with_leaf(std::string name, std::string_view leaf) {
  const std::size_t length = leaf_of(name).size();
  name.replace(layer_of(name).size() - length, length, leaf);
  return name;
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

Selection::Selection(std::vector<std::string> include, std::vector<std::string> exclude,
                     const std::vector<std::string>& names)
    : include_(std::move(include)), exclude_(std::move(exclude)) {
  for (const std::vector<std::string>* const patterns : {&include_, &exclude_}) {
    for (const std::string& pattern : *patterns) {
      if (std::ranges::any_of(names, [&](const auto& name) { return matches(pattern, name); }))
        continue;
      fail("the pattern '{}' matches no tensor; it stands for whole parts of a name, with * and ?",
           pattern);
    }
  }
}

bool Selection::includes(const std::string& name) const { return any_matches(include_, name); }

std::optional<std::string> Selection::why_unwanted(const std::string& name) const {
  if (any_matches(exclude_, name)) return "excluded";
  return includes(name) ? std::nullopt : protected_role(name);
}

std::optional<std::string> why_unfit(Format format, const Extents& shape) {
  if (element_count(shape) == 0) return "empty";
  if (shape.back() % row_multiple(format) == 0) return {};
  return fmt::format("K is not a multiple of {}", row_multiple(format));
}

}  // namespace qfuse::convert
