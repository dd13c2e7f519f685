#include <algorithm>

#include "builtins/builtins.hpp"
#include "convert/choices.hpp"
#include "convert/conversion.hpp"
#include "convert/orientation.hpp"
#include "convert/selection.hpp"
#include "formats/dispatch.hpp"
#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "io/layout.hpp"
#include "support/once_map.hpp"

namespace qfuse::convert {
namespace {

// A block with NaN or Inf has a NaN scale.
bool has_nan_scale(const Weight& weight) {
  const Format format = weight.type.format;
  const HostTensor& scales = weight.parts.at(format.nested ? "nested_scales" : "scales");
  bool found = false;
  with_scaling(format, [&]<class Scaling>(Scaling) {
    found = std::ranges::any_of(elements_of<typename Scaling::Scale>(scales.bytes()),
                                [](auto scale) { return std::isnan(Scaling::step(scale, 1)); });
  });
  return found;
}

// Engines join these layers into one matrix, which can have only one global scale.
constexpr std::array<std::array<std::string_view, 3>, 4> kJoinedLayers{{
    {"q_proj", "k_proj", "v_proj"},
    {"q_a_proj", "kv_a_proj_with_mqa"},
    {"gate_proj", "up_proj"},
    {"w1", "w3"},
}};

class GlobalScales {
 public:
  GlobalScales(const io::ModelFiles& model, const Choices& choices)
      : model_(model), choices_(choices) {}

  float of(const std::string& name) {
    float scale = own(name);
    const std::string_view leaf = leaf_of(name);
    for (const auto& joined : kJoinedLayers) {
      if (!model_.is_folder() || std::ranges::find(joined, leaf) == joined.end()) continue;
      for (const std::string_view other : joined) {
        const std::string sibling = with_leaf(name, other);
        if (choices_.weights.contains(sibling)) scale = std::min(scale, own(sibling));
      }
    }
    return scale;
  }

 private:
  float own(const std::string& name) {
    return scales_.get(name, [&] {
      const DType dtype = choices_.weights.at(name).type.dtype;
      float scale = device::Nvfp4Scaling::kLargestGlobalScale;
      for_each_piece(model_, name, [&](std::size_t /*offset*/, std::span<const std::byte> bytes) {
        const auto count = static_cast<std::int64_t>(bytes.size() / size_of(dtype));
        const HostTensor piece = HostTensor::borrowing(dtype, {count}, bytes);
        scale = std::min(scale, reference::nvfp4_global_scale({dtype, piece.bytes()}, count));
      });
      return scale;
    });
  }

  const io::ModelFiles& model_;
  const Choices& choices_;
  OnceMap<std::string, float> scales_;
};

// The elements go in rows of one block, so that all shapes share a kernel.
Weight quantize_weight(const Backend& backend, const WeightType& type, const HostTensor& floats,
                       std::optional<float> global_scale) {
  const std::int64_t columns =
      info(type.format).blocks_stay_in_rows() ? block_size(type.format, type.shape.back()) : 1;
  const Extents shape{element_count(type.shape) / columns, columns};
  HostTensors inputs{{"input", HostTensor::borrowing(type.dtype, shape, floats.bytes())}};
  std::optional<builtins::InputType> scale_type;
  if (global_scale) {
    scale_type = {DType::F32, {1}};
    inputs[kGlobalScale] = HostTensor::from_floats(DType::F32, {1}, std::array{*global_scale});
  }
  HostTensors parts = backend.run(
      builtins::quantize(type.format, {type.dtype, {"m", columns}}, scale_type), inputs);
  if (global_scale) parts[kGlobalScale] = global_scales(type, *global_scale);
  for (const TensorSpec& part : type.parts()) parts.at(part.name).reshape(part.shape);
  return {type, std::move(parts)};
}

WeightType written_type(const Chosen& chosen) {
  if (chosen.layers.empty()) return chosen.type;
  const Extents& shape = chosen.type.shape;
  return {chosen.type.format,
          {shape[0] * shape[1] / std::ssize(chosen.layers), shape[2]},
          chosen.type.dtype};
}

class Quantizer {
 public:
  Quantizer(const io::ModelFiles& model, const Choices& choices)
      : model_(model), global_scales_(model, choices) {}

  void plan(const std::string& name, const Chosen& chosen, Conversion& conversion) {
    const io::WrittenLayout& layout = io::layout_of(chosen.type.format);
    std::size_t memory = model_.at(name).bytes.size() * (chosen.transposed ? 2 : 1);
    for (const TensorSpec& part : chosen.type.parts()) memory += byte_count(part.dtype, part.shape);
    double& error = errors_[name];
    ShardPlan& shard = conversion.add(
        {name, {name}, memory, [&](const Backend& backend, io::SafetensorsWriter& file) {
           error = run(name, chosen, backend, file);
         }});
    for (const std::string& layer : chosen.layers.empty() ? std::vector{name} : chosen.layers) {
      layout.declare(layer, written_type(chosen), shard.contents);
      if (!layout.records_dtype) shard.metadata[io::dtype_note(layer)] = name_of(chosen.type.dtype);
    }
    if (!chosen.layers.empty()) {
      shard.metadata[io::unstacked_note(name)] = fmt::to_string(chosen.type.shape[0]);
    }
    if (chosen.transposed) shard.metadata[io::transposed_note(name)] = "true";
  }

  std::vector<std::pair<std::string, double>> worst_errors_first() const {
    std::vector<std::pair<std::string, double>> errors(errors_.begin(), errors_.end());
    std::ranges::stable_sort(errors, std::greater{}, [](const auto& item) { return item.second; });
    return errors;
  }

 private:
  double run(const std::string& name, const Chosen& chosen, const Backend& backend,
             io::SafetensorsWriter& file) {
    std::optional<float> global_scale;
    if (info(chosen.type.format).has_global_scale()) global_scale = global_scales_.of(name);
    const io::StoredTensor& stored = model_.at(name);
    HostTensor floats = HostTensor::borrowing(chosen.type.dtype, stored.type.shape, stored.bytes);
    if (chosen.transposed) floats = transposed(floats);
    const Weight weight = quantize_weight(backend, chosen.type, floats, global_scale);
    if (has_nan_scale(weight)) fail("it holds NaN or Inf");
    const double error = sampled_error(weight, floats);
    floats = {};
    model_.release(name);
    const io::WrittenLayout& layout = io::layout_of(chosen.type.format);
    if (chosen.layers.empty()) layout.write(name, weight, file);
    for (std::size_t i = 0; i < chosen.layers.size(); ++i) {
      layout.write(chosen.layers[i], unstacked(weight, i, written_type(chosen)), file);
    }
    return error;
  }

  const io::ModelFiles& model_;
  GlobalScales global_scales_;
  std::map<std::string, double> errors_;
};

Json settings_for(const io::ModelFiles& model, const Choices& choices) {
  if (!model.is_folder()) return {};
  if (choices.weights.empty()) fail("'{}' has no weight to quantize", model.path().string());
  const auto stack = std::ranges::find_if(
      choices.weights, [](const auto& item) { return item.second.stays_stacked(); });
  const WeightType type =
      written_type((stack != choices.weights.end() ? stack : choices.weights.begin())->second);
  return io::layout_of(type.format).settings(type, layers_left(model, choices));
}

}  // namespace
}  // namespace qfuse::convert

qfuse::ConvertReport qfuse::quantize_checkpoint(const std::filesystem::path& input,
                                                const std::filesystem::path& output, Format format,
                                                const ConvertOptions& options) {
  check_format(format);
  if (format.layout != ScaleLayout::Linear || format.float_zero_points) {
    fail("no checkpoint holds {}; it needs linear scales and whole zero points", describe(format));
  }
  const io::ModelFiles model(input);
  const convert::Choices choices = convert::choose_weights(model, format, options);
  convert::Conversion conversion(model, options);
  convert::Quantizer quantizer(model, choices);
  for (const auto& item : model.keys()) {
    if (!choices.weights.contains(item.first)) conversion.copy(item.first);
  }
  for (const auto& [name, chosen] : choices.weights) quantizer.plan(name, chosen, conversion);

  ConvertReport report;
  report.skipped = choices.skipped;
  report.notes = choices.notes;
  conversion.run(output, convert::settings_for(model, choices), report);
  report.errors = quantizer.worst_errors_first();
  return report;
}
