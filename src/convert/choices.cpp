#include "convert/choices.hpp"

#include <algorithm>
#include <set>

#include "convert/experts.hpp"
#include "convert/orientation.hpp"
#include "convert/selection.hpp"
#include "formats/formats.hpp"
#include "io/layout.hpp"
#include "support/fail.hpp"

namespace qfuse::convert {
namespace {

std::vector<std::string> names_in(const io::ModelFiles& model) {
  std::vector<std::string> names;
  names.reserve(model.keys().size());
  for (const auto& item : model.keys()) names.push_back(item.first);
  return names;
}

// What a folder's config shows, where a name does not.
std::optional<std::string> role_by_config(const io::ModelFiles& model, const std::string& name) {
  const std::string family = io::setting(model.config(), "model_type");
  if (is_one_of(family, {"t5", "mt5", "umt5"}) && leaf_of(name) == "wo") {
    return "transformers loads it only as floats";
  }
  const Extents& shape = model.at(name).type.shape;
  const bool in_block = name.find_first_of("0123456789") != std::string::npos;
  if (!in_block && shape[0] == config_size(model, "vocab_size")) return "as long as the vocabulary";
  return {};
}

std::optional<std::string> why_no_candidate(const io::ModelFiles& model, const std::string& name,
                                            const Selection& selection) {
  const io::StoredType& type = model.at(name).type;
  const bool included = selection.includes(name);
  const bool is_stack =
      type.shape.size() == 3 && (included || (model.is_folder() && is_named_as_experts(name)));
  if (!is_stack && !included && !name.ends_with(".weight")) return "not named P.weight";
  if (!is_stack && type.shape.size() != 2) return "not 2-D";
  if (!is_float(dtype_of(type).value_or(DType::U8))) return "not bf16, f16 or f32";
  if (std::optional<std::string> reason = selection.why_unwanted(name)) return reason;
  return included ? std::nullopt : role_by_config(model, name);
}

// The largest block, up to the format's own, that takes as many weights as any.
Format with_fitted_block(Format format, const Choices& choices) {
  if (info(format).family != Family::Integer || format.block == kWholeRow) return format;
  for (const auto& item : choices.weights) {
    const std::int64_t columns = item.second.type.shape.back();
    while (columns % info(format).smallest_block == 0 && columns % format.block != 0) {
      format.block /= 2;
    }
  }
  return format;
}

void keep_those_that_fit(Format format, Choices& choices) {
  for (auto item = choices.weights.begin(); item != choices.weights.end();) {
    WeightType& type = item->second.type;
    type.format = for_source(format, type.dtype);
    const std::optional<std::string> reason = why_unfit(format, type.shape);
    if (reason) choices.skipped[*reason].push_back(item->first);
    item = reason ? choices.weights.erase(item) : std::next(item);
  }
}

void plan_experts(const io::ModelFiles& model, Choices& choices) {
  bool has_experts = false;
  for (auto& [name, chosen] : choices.weights) {
    const Extents& shape = chosen.type.shape;
    has_experts |= shape.size() == 3 || name.find("experts.") != std::string::npos;
    if (shape.size() != 3 || info(chosen.type.format).family == Family::Absmax) continue;
    if (model.is_folder() && can_unstack(model, name) && shape[1] % 2 == 0) {
      chosen.layers = layers_of_stack(name, shape[0]);
    }
  }
  if (has_experts) {
    choices.notes.emplace_back(
        "transformers loads most quantized experts wrongly or not at all; use "
        "qfuse.torch.load_checkpoint, or --exclude experts");
  }
}

}  // namespace

Choices choose_weights(const io::ModelFiles& model, Format format, const ConvertOptions& options) {
  const Selection selection(options.include, options.exclude, names_in(model));
  const Orientation orientation(model);
  const io::Inventory inventory = own_layouts_in(model);
  if (model.is_folder() && !(model.quantization().empty() && inventory.weights.empty())) {
    fail("'{}' is already quantized; dequantize it first", model.path().string());
  }
  Choices choices;
  for (const auto& item : model.keys()) {
    const std::string& name = item.first;
    const std::optional<std::string> reason = std::ranges::binary_search(inventory.others, name)
                                                  ? why_no_candidate(model, name, selection)
                                                  : "already quantized";
    if (reason) {
      choices.skipped[*reason].push_back(name);
      continue;
    }
    if (orientation.is_conv1d(name) && info(format).family != Family::Absmax) {
      fail("tensor '{}' is a Conv1D's [K, N], which compressed-tensors cannot load; use nf4 or fp4",
           name);
    }
    const io::StoredType& stored = model.at(name).type;
    const bool flipped = orientation.is_transposed(name);
    choices.weights[name] = {
        {format, flipped ? transposed(stored.shape) : stored.shape, *dtype_of(stored)}, flipped};
  }
  const Format fitted =
      options.fit_block && model.is_folder() ? with_fitted_block(format, choices) : format;
  if (fitted != format) {
    choices.notes.push_back(fmt::format("blocks have {} elements, as {} does not divide every K",
                                        fitted.block, format.block));
  }
  keep_those_that_fit(fitted, choices);
  plan_experts(model, choices);
  return choices;
}

std::vector<std::string> layers_left(const io::ModelFiles& model, const Choices& choices) {
  // A head that is tied to the embedding is not in the files.
  std::set<std::string> layers{"lm_head"};
  const std::string family = io::setting(model.config(), "model_type");
  if (family == "bert") layers = {"cls.predictions.decoder"};
  if (family == "distilbert") layers = {"vocab_projector"};
  if (family == "whisper") layers = {"proj_out"};
  if (family.ends_with("roberta")) layers = {"lm_head.decoder"};
  for (const auto& item : model.keys()) {
    const std::string& name = item.first;
    if (choices.weights.contains(name)) {
      layers.erase(std::string(layer_of(name)));
    } else if (name.ends_with(".weight") && model.at(name).type.shape.size() == 2) {
      layers.emplace(layer_of(name));
    }
  }
  std::vector<std::string> left(layers.begin(), layers.end());
  if (info(choices.weights.begin()->second.type.format).family != Family::Absmax) return left;
  // For bitsandbytes, transformers takes each as a pattern for the beginning of a name.
  for (std::string& layer : left) {
    const auto next = choices.weights.lower_bound(layer);
    if (next != choices.weights.end() && next->first.starts_with(layer)) layer += '$';
  }
  return left;
}

}  // namespace qfuse::convert
