// The JSON files of a model folder. Python writes Infinity and NaN into them, which JSON lacks.
#pragma once

#include <filesystem>
#include <string>

#include "support/json.hpp"

namespace qfuse::io {

inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kIndexFile = "model.safetensors.index.json";
inline constexpr const char* kQuantizationKey = "quantization_config";
inline constexpr std::array kQuantizationKeys{"compression_config", kQuantizationKey};

// Where AutoGPTQ, AutoAWQ and ModelOpt have kept their settings.
inline constexpr std::array kQuantizationFiles{"quantize_config.json", "quant_config.json",
                                               "hf_quant_config.json"};

// An empty object if there is no such file.
Json read_config(const std::filesystem::path& path);
void write_config(const std::filesystem::path& path, const Json& config);

Json without_quantization(Json config);

// The text under `key` in lower case; `absent` if there is none, or it is null.
std::string setting(const Json& object, const char* key, const char* absent = "");

}  // namespace qfuse::io
