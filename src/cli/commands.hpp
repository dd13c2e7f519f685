// The commands of `qfuse`, apart from the parsing of their flags.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "formats/format_flags.hpp"
#include "qfuse/convert.hpp"
#include "qfuse/options.hpp"
#include "qfuse/shape.hpp"
#include "tune/presets.hpp"
#include "tune/tuner.hpp"

namespace qfuse::cli {

// A JSON file, or a built-in and its flags.
struct FusionFlags {
  std::string fusion;
  std::optional<std::string> format;
  FormatFlags format_flags;
  std::optional<std::string> offsets;
  std::optional<std::string> dtype;
  std::optional<std::int64_t> m;
  std::optional<std::int64_t> n;
  std::optional<std::int64_t> k;
  std::optional<std::int64_t> groups;
  bool bias = false;
  bool quantize_x = false;
  bool quantize_weight = false;  // as a run always does
  bool compute_global_scale = false;
  Sizes sizes;
  CompileOptions options;
};

struct TuneFlags {
  std::vector<tune::Layer> layers;
  std::vector<std::string> presets;
  std::vector<std::int64_t> tokens;  // of a fusion
  tune::Settings settings;
};

struct FileFlags {
  std::string input;
  std::string output;
  std::string device;  // empty: the GPU, else the CPU
};

void run(const FusionFlags& flags, const FileFlags& files);
void dump(const FusionFlags& flags, const std::string& emit, const std::string& output);
void tune_kernels(const FusionFlags& flags, const TuneFlags& tuning);
void fill_cache(FusionFlags flags, std::pair<std::int64_t, std::int64_t> tokens);
void quantize_model(const FileFlags& files, Format format, const ConvertOptions& options);
void dequantize_model(const FileFlags& files);
void show_info();
void show_file_info(const std::string& path);
void show_cache();
void clear_cache();

}  // namespace qfuse::cli
