#pragma once

#include <string>
#include <string_view>

namespace qfuse::jit {

// Everything that decides the binary, and nothing else: no path and no file time.
std::string cache_key(const std::string& source, std::string_view target);

// From memory, else from disk, else from NVRTC. The bytes live as long as the process.
const std::string& cubin_for(const std::string& source, std::string_view target);

}  // namespace qfuse::jit
