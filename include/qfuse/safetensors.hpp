#pragma once

#include <filesystem>

#include "qfuse/tensor.hpp"

namespace qfuse {

/// Every tensor must have one of qfuse's dtypes. F8_E4M3 scales are read as u8.
HostTensors load_safetensors(const std::filesystem::path& path);

/// The file appears whole or not at all.
void save_safetensors(const std::filesystem::path& path, const HostTensors& tensors);

}  // namespace qfuse
