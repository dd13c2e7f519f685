// The commands of `qfuse`, apart from the parsing of their flags.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/format_flags.hpp"
#include "qfuse/options.hpp"
#include "qfuse/shape.hpp"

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
  bool compute_global_scale = false;
  Sizes sizes;
  CompileOptions options;
};

struct FileFlags {
  std::string input;
  std::string output;
  std::string device;  // empty: the GPU, else the CPU
};

void run(const FusionFlags& flags, const FileFlags& files);
void dump(const FusionFlags& flags, const std::string& emit, const std::string& output);
void quantize_file(const FileFlags& files, Format format);
void dequantize_file(const FileFlags& files);
void show_info();
void show_file_info(const std::string& path);
void show_cache();
void clear_cache();

}  // namespace qfuse::cli
