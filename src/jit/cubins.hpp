#pragma once

#include <string>
#include <string_view>

namespace qfuse::jit {

// Everything that decides the binary, and nothing else: no path and no file time.
std::string cache_key(const std::string& source, std::string_view target);

// From memory, else from disk, else from NVRTC, unless QFUSE_NO_COMPILE is set. The bytes live as
// long as the process.
const std::string& cubin_for(const std::string& source, std::string_view target,
                             std::string_view name = "a kernel");

// Puts a kernel on disk where cubin_for finds it with any NVRTC, or with none.
void store_ahead(const std::string& source, std::string_view target);

}  // namespace qfuse::jit
