#include "tune/presets.hpp"

#include "builtins/builtins.hpp"

namespace qfuse::tune {
namespace {

using Cases = std::vector<Case>;

struct Model {
  std::int64_t width;
  std::int64_t heads_width;  // of all queries
  std::int64_t keys_width;
  std::int64_t hidden;
  std::int64_t experts = 0;
};

void add_model(Cases& cases, const Model& model, const Operands& operands) {
  constexpr std::int64_t kExpertsPerToken = 8;
  const std::vector<std::int64_t> tokens{1, 16, 32, 64, 256, 2048};
  std::vector<std::int64_t> rows = tokens;
  for (std::int64_t& count : rows) count *= model.experts > 0 ? kExpertsPerToken : 1;
  for (const Layer& layer :
       {Layer{"qkv", model.heads_width + 2 * model.keys_width, model.width, tokens},
        {"out", model.width, model.heads_width, tokens},
        {"up", model.hidden, model.width, rows, model.experts},
        {"down", model.width, model.hidden, rows, model.experts}}) {
    add_cases(cases, layer, operands);
  }
}

void add_quantizers(Cases& cases, const Operands& operands, int /*sm_count*/) {
  for (const Format format : {nf4(32), nf4(64), fp4(32), fp4(64)}) {
    for (const std::int64_t size : {1024, 8192}) {
      cases.push_back(
          {"quantize", builtins::quantize(format, {operands.dtype, {size, size}}, {}), {}});
    }
  }
}

// Just below and above one and two waves of tiles of 64 rows.
void add_few_tokens(Cases& cases, const Operands& operands, int sm_count) {
  for (const int tiles : {sm_count - 1, sm_count + 1, 2 * sm_count - 1, 2 * sm_count + 1}) {
    add_cases(cases,
              {fmt::format("{} tiles", tiles), std::int64_t{64} * tiles, 4096, {3, 4, 5, 6, 7, 8}},
              operands);
  }
}

void add_block_scaled(Cases& cases, const Operands& operands, int /*sm_count*/) {
  constexpr ScaleLayout kLayout = ScaleLayout::Swizzled;
  for (const Format format : {nvfp4(kLayout), mxfp4(kLayout), mxfp8(kLayout)}) {
    add_cases(cases, {"dense", 8192, 8192, {16, 256, 4096}}, {format, operands.dtype, true});
    add_cases(cases, {"experts", 1536, 2048, {512, 16384}, 128}, {format, operands.dtype, true});
  }
}

template <Model Sizes>
void add(Cases& cases, const Operands& operands, int /*sm_count*/) {
  add_model(cases, Sizes, operands);
}

struct Preset {
  std::string_view name;
  void (*add)(Cases&, const Operands&, int sm_count);
};

constexpr std::string_view kAll = "all";

constexpr std::array<Preset, 7> kPresets{{
    {"quantize-warps", add_quantizers},
    {"simt-or-mma", add_few_tokens},
    {"block-scaled", add_block_scaled},
    {"llama3-8b", add<Model{4096, 4096, 1024, 14336}>},
    {"llama3-70b", add<Model{8192, 8192, 1024, 28672}>},
    {"qwen3-32b", add<Model{5120, 8192, 1024, 25600}>},
    {"qwen3-30b-a3b", add<Model{2048, 4096, 512, 768, 128}>},
}};

}  // namespace

void add_cases(Cases& cases, const Layer& layer, const Operands& operands) {
  builtins::MatmulInputs inputs{{operands.dtype, {"m", layer.k}}, {layer.n, layer.k}, {}, {}, {}};
  inputs.quantizes_x = operands.quantizes_x;
  if (layer.groups > 0) {
    inputs.weight_shape.insert(inputs.weight_shape.begin(), layer.groups);
    inputs.input_offsets = {DType::I32, {layer.groups}};
  }
  const Fusion fusion = builtins::matmul(operands.format, inputs);
  for (const std::int64_t tokens : layer.tokens)
    cases.push_back({layer.name, fusion, {{"m", tokens}}});
}

std::vector<std::string> preset_names() {
  std::vector<std::string> names{std::string(kAll)};
  for (const Preset& preset : kPresets) names.emplace_back(preset.name);
  return names;
}

void add_preset(Cases& cases, std::string_view name, const Operands& operands, int sm_count) {
  for (const Preset& preset : kPresets) {
    if (name == kAll || name == preset.name) preset.add(cases, operands, sm_count);
  }
}

}  // namespace qfuse::tune
