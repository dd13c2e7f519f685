// `qfuse quantize` and `qfuse dequantize`. One tensor is in memory at a time.
#include <algorithm>
#include <set>

#include "builtins/builtins.hpp"
#include "cli/backend.hpp"
#include "formats/dispatch.hpp"
#include "formats/formats.hpp"
#include "io/checkpoint.hpp"

namespace qfuse::cli {
namespace {

using io::QuantizedWeight;
using io::SafetensorsReader;
using io::SafetensorsWriter;

constexpr std::string_view kWeightSuffix = ".weight";

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

// What a layer is, if its usual name says that it should stay in floats.
std::optional<std::string> protected_role(std::string_view path) {
  const std::string_view layer = path.substr(path.rfind('.') + 1);
  if (layer.find("embed") != std::string_view::npos ||
      is_one_of(layer, {"wte", "wpe", "shared", "relative_attention_bias"})) {
    return "an embedding";
  }
  if (is_one_of(layer, {"gate", "router", "shared_expert_gate", "wg"}) ||
      path.find(".router.") != std::string_view::npos) {
    return "a router";
  }
  if (is_one_of(layer, {"lm_head", "score", "classifier"}) || is_one_of(path, {"output", "head"}) ||
      path.ends_with("predictions.decoder") || path.ends_with("lm_head.decoder")) {
    return "the output head";
  }
  return {};
}

std::optional<std::string> why_copied(std::string_view name, const io::StoredType& type,
                                      Format format) {
  if (!name.ends_with(kWeightSuffix)) return "not named P.weight";
  if (type.shape.size() != 2) return "not 2-D";
  if (!is_float(dtype_of(type).value_or(DType::U8))) return "not bf16, f16 or f32";
  if (type.shape[0] == 0 || type.shape[1] == 0) return "empty";
  if (type.shape[1] % row_multiple(format) != 0) {
    return fmt::format("K is not a multiple of {}", row_multiple(format));
  }
  return protected_role(name.substr(0, name.size() - kWeightSuffix.size()));
}

// A block with NaN or Inf has a NaN scale.
bool has_nan_scale(Format format, const HostTensors& parts) {
  const HostTensor& scales = parts.at(format.nested ? "nested_scales" : "scales");
  bool found = false;
  with_scaling(format, [&]<class Scaling>(Scaling) {
    found = std::ranges::any_of(elements_of<typename Scaling::Scale>(scales.bytes()),
                                [](auto scale) { return std::isnan(Scaling::step(scale, 1)); });
  });
  return found;
}

builtins::InputType type_of(const QuantizedWeight& weight) {
  return {weight.dtype, Shape(weight.shape.begin(), weight.shape.end())};
}

std::string checked_input(const FileFlags& files) {
  refuse_to_overwrite(files.input, files.output);
  std::error_code absent;
  if (std::filesystem::is_directory(files.input, absent)) {
    fail("'{}' is a folder; give a .safetensors file", files.input);
  }
  return files.input;
}

// The weights to convert, and the tensors to copy as they are.
struct Conversion {
  explicit Conversion(const FileFlags& flags)
      : files(flags), input(checked_input(flags)), metadata(input.metadata()) {}

  void copy(const std::string& name) {
    contents.emplace_back(name, input.at(name).type);
    copied.push_back(name);
  }

  template <class Convert>
  void write(std::string_view verb, Convert convert) const {
    const Backend backend(files.device);
    SafetensorsWriter output(files.output, contents, metadata);
    for (const QuantizedWeight& weight : weights) {
      try {
        convert(weight, backend, output);
      } catch (const Error& error) {
        fail("tensor '{}': {}", weight.name, error.what());
      }
    }
    for (const std::string& name : copied) output.write(name, input.at(name).bytes);
    output.commit();
    fmt::print("device: {}\n{} {} weights and copied {} tensors to {}\n", backend.description(),
               verb, weights.size(), copied.size(), files.output);
  }

  const FileFlags& files;
  const SafetensorsReader input;
  io::Metadata metadata;
  SafetensorsWriter::Contents contents;
  std::vector<QuantizedWeight> weights;
  std::vector<std::string> copied;
};

std::set<std::string> keys_of(const std::vector<io::FoundWeight>& weights) {
  std::set<std::string> keys;
  for (const io::FoundWeight& found : weights) keys.insert(found.keys.begin(), found.keys.end());
  return keys;
}

}  // namespace

void quantize_file(const FileFlags& files, Format format) {
  Conversion job(files);
  const std::set<std::string> quantized = keys_of(find_quantized_weights(job.input));
  std::map<std::string, std::vector<std::string>> skipped;
  for (const auto& [name, tensor] : job.input.tensors()) {
    const auto reason =
        quantized.contains(name) ? "already quantized" : why_copied(name, tensor.type, format);
    if (reason) {
      job.copy(name);
      skipped[*reason].push_back(name);
    } else {
      const DType dtype = *dtype_of(tensor.type);
      job.weights.push_back({name, for_source(format, dtype), dtype, tensor.type.shape});
      io::layout_of(format).declare(job.weights.back(), job.contents, job.metadata);
    }
  }

  job.write("quantized", [&](const QuantizedWeight& weight, const Backend& backend,
                             SafetensorsWriter& output) {
    HostTensors inputs;
    inputs.emplace("input", job.input.load(weight.name));
    const HostTensors parts = backend.run(builtins::quantize(format, type_of(weight), {}), inputs);
    if (has_nan_scale(weight.format, parts)) fail("it holds NaN or Inf");
    io::layout_of(format).write(weight, parts, output);
  });
  for (const auto& [reason, names] : skipped) {
    constexpr std::size_t kShown = 6;
    const std::span shown(names.data(), std::min(names.size(), kShown));
    fmt::print("skipped, {}: {}{}\n", reason, fmt::join(shown, ", "),
               names.size() > kShown ? fmt::format(" and {} more", names.size() - kShown) : "");
  }
}

void dequantize_file(const FileFlags& files) {
  Conversion job(files);
  const std::vector<io::FoundWeight> found = find_quantized_weights(job.input);
  for (const auto& [weight, keys] : found) {
    job.weights.push_back(weight);
    job.contents.emplace_back(weight.name, io::stored_type(weight.dtype, weight.shape));
    job.metadata.erase(io::dtype_note_key(weight.name));
  }
  const std::set<std::string> quantized = keys_of(found);
  for (const auto& [name, tensor] : job.input.tensors()) {
    if (quantized.contains(name)) continue;
    // Copying these would pass off another tool's packed data as floats.
    if (name.ends_with(".qweight") || name.ends_with(".weight_scale") || name.ends_with(".W_q") ||
        name.ends_with("_proj_blocks")) {
      fail(
          "tensor '{}' belongs to a quantized layout that qfuse does not read; it reads "
          "bitsandbytes NF4 and FP4, and compressed-tensors NVFP4, MXFP4, MXFP8, INT4 and INT2",
          name);
    }
    job.copy(name);
  }

  job.write("dequantized",
            [&](const QuantizedWeight& weight, const Backend& backend, SafetensorsWriter& output) {
              const HostTensors parts = io::layout_of(weight.format).read(job.input, weight);
              const HostTensors result =
                  backend.run(builtins::dequantize(weight.format, type_of(weight)), parts);
              output.write(weight.name, result.at("output").bytes());
            });
}

}  // namespace qfuse::cli
