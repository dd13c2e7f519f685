// Whole checkpoints, from file to file or from folder to folder, a few tensors at a time.
// The output appears whole or not at all.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "qfuse/format.hpp"

namespace qfuse {

struct ConvertOptions {
  /// "cuda" or "cpu"; by default the GPU, else the CPU.
  std::string device{};
  /// Patterns for whole parts of a tensor's name, with * and ?. `include` adds to the weights that
  /// are quantized, and `exclude` takes away.
  std::vector<std::string> include{};
  std::vector<std::string> exclude{};
  /// Lets a folder's integer weights have smaller blocks, if more of them then fit.
  bool fit_block = false;
  /// Gets the input bytes that are done, and their total. One call at a time, from any thread.
  std::function<void(std::uint64_t, std::uint64_t)> progress{};
};

struct ConvertReport {
  std::string device;
  std::size_t converted = 0;
  std::size_t copied = 0;
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
  /// For each reason, the tensors that stayed as they were.
  std::map<std::string, std::vector<std::string>> skipped;
  /// Each weight's relative RMS error, over up to 2^18 of its elements; the worst comes first.
  std::vector<std::pair<std::string, double>> errors;
  std::vector<std::string> notes;
};

ConvertReport quantize_checkpoint(const std::filesystem::path& input,
                                  const std::filesystem::path& output, Format format,
                                  const ConvertOptions& options = {});

ConvertReport dequantize_checkpoint(const std::filesystem::path& input,
                                    const std::filesystem::path& output,
                                    const ConvertOptions& options = {});

}  // namespace qfuse
