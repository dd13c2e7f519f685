#include "convert/orientation.hpp"

#include <algorithm>

#include "convert/selection.hpp"
#include "formats/dispatch.hpp"
#include "support/parallel.hpp"

namespace qfuse::convert {
namespace {

// Other models have linear layers under GPT-2's names. These two widen, so their shapes tell.
bool widens_as_conv1d(const io::ModelFiles& model, const std::string& name) {
  const Extents& shape = model.at(name).type.shape;
  return name.ends_with(".weight") && is_one_of(leaf_of(name), {"c_attn", "c_fc"}) &&
         shape.size() == 2 && shape[1] > shape[0];
}

}  // namespace

Orientation::Orientation(const io::ModelFiles& model)
    : model_(model),
      has_conv1d_(is_one_of(io::setting(model.config(), "model_type"),
                            {"gpt2", "openai-gpt", "imagegpt", "decision_transformer", "clvp"}) ||
                  std::ranges::any_of(model.keys(), [&](const auto& item) {
                    return widens_as_conv1d(model, item.first);
                  })) {}

bool Orientation::is_conv1d(const std::string& name) const {
  return has_conv1d_ && is_one_of(leaf_of(name), {"c_attn", "q_attn", "c_fc", "c_proj"});
}

bool Orientation::is_transposed(const std::string& name) const {
  const Extents& shape = model_.at(name).type.shape;
  if (shape.size() == 3) return is_transposed_stack(name);
  if (is_conv1d(name)) return true;
  const std::string bias = fmt::format("{}.bias", layer_of(name));
  if (shape[0] != shape[1] && model_.has(bias) && model_.at(bias).type.shape == Extents{shape[1]}) {
    fail("tensor '{}' is {} with a bias of {}, so it is not a linear layer's [N, K]; exclude it",
         name, shape, shape[1]);
  }
  return false;
}

bool Orientation::is_transposed_stack(const std::string& name) const {
  const auto sibling = [&](const char* other) {
    const std::string key = with_leaf(name, other);
    return model_.has(key) ? model_.at(key).type.shape : Extents{};
  };
  // Gate and up are twice as wide as what down takes, which holds in only one orientation.
  for (const auto& [first, second] : {std::pair("gate_up_proj", "down_proj"), {"fc1", "fc2"}}) {
    const Extents up = sibling(first);
    const Extents down = sibling(second);
    if (up.size() != 3 || down.size() != 3) continue;
    if (up[2] == down[1] && up[1] == 2 * down[2]) return false;
    if (up[1] == down[2] && up[2] == 2 * down[1]) return true;
  }
  Extents shape = model_.at(name).type.shape;
  if (is_one_of(leaf_of(name), {"down_proj", "w2", "fc2", "output_linear"}))
    shape = transposed(shape);
  const std::optional<std::int64_t> hidden = config_size(model_, "hidden_size");
  return shape[1] == hidden && shape[2] != hidden;
}

std::optional<std::int64_t> config_size(const io::ModelFiles& model, const char* key) {
  const Json& config = model.config();
  for (const Json* const part :
       {config.contains("text_config") ? &config["text_config"] : &config, &config}) {
    if (part->contains(key) && (*part)[key].is_number_integer()) return (*part)[key];
  }
  return {};
}

Extents transposed(Extents shape) {
  std::swap(shape.end()[-2], shape.back());
  return shape;
}

HostTensor transposed(const HostTensor& tensor) {
  constexpr std::int64_t kBand = 32;  // keeps both sides in the cache
  const std::int64_t rows = tensor.shape().end()[-2];
  const std::int64_t columns = tensor.shape().back();
  HostTensor result(tensor.dtype(), transposed(tensor.shape()));
  if (tensor.bytes().empty()) return result;
  with_float_type(tensor.dtype(), [&]<class T>(T) {
    const auto from = elements_of<T>(tensor.bytes());
    const auto to = elements_of<T>(result.bytes());
    const std::int64_t bands = device::ceil_div(rows, kBand);
    const std::int64_t count = std::ssize(from) / (rows * columns) * bands;
    parallel_ranges(count, kBand * columns, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t band = begin; band < end; ++band) {
        const std::int64_t matrix = band / bands * rows * columns;
        const std::int64_t first = band % bands * kBand;
        for (std::int64_t column = 0; column < columns; ++column) {
          for (std::int64_t row = first; row < std::min(first + kBand, rows); ++row) {
            to[matrix + column * rows + row] = from[matrix + row * columns + column];
          }
        }
      }
    });
  });
  return result;
}

}  // namespace qfuse::convert
