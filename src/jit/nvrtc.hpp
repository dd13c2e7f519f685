// NVRTC, loaded only when something must be compiled.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::jit {

struct Compilation {
  std::string ptx;
  std::string cubin;
  std::string log;
};

// The library's file: $QFUSE_NVRTC, else the one qfuse was built with, else the toolkit's.
const std::filesystem::path& nvrtc_path();
bool has_nvrtc();

// Tells one build of NVRTC from another without loading it, wherever it is installed.
const std::string& nvrtc_identity();

std::string nvrtc_version();

// Those that decide the binary.
std::vector<std::string> nvrtc_options(std::string_view target);

// `source` may include any of runtime_kernels/.
Compilation compile_with_nvrtc(const std::string& source, std::string_view target);

}  // namespace qfuse::jit
