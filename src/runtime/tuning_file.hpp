// One JSON line for each result. Lines are only ever added, and the last for a kernel counts.
#pragma once

#include <filesystem>
#include <optional>

#include "plan/tuning.hpp"

namespace qfuse::runtime {

// $QFUSE_TUNING_FILE, else tuning.jsonl in the kernel cache.
std::optional<std::filesystem::path> tuning_path();

// Stands for the text of all of runtime_kernels/.
const std::string& kernel_source_digest();

// A damaged line is left out, with a message.
plan::Tuning read_tuning(const std::filesystem::path& path, const std::string& gpu);

// From the user's file. One that cannot be read is ignored, with a message.
plan::Tuning load_tuning(const std::string& gpu);

// Creates the file if there is none, and refuses one that cannot be written.
std::filesystem::path writable_tuning_path();

void add_tuning(const std::string& gpu, const std::string& kernel, const plan::Tuned& tuned);

}  // namespace qfuse::runtime
