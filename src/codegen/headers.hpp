// The files of runtime_kernels/, which the build embeds in the library.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace qfuse::codegen {

// Both views end in a null character.
struct Header {
  std::string_view name;
  std::string_view text;
};

std::span<const Header> embedded_headers();

// `source` with each header that it needs pasted in, once.
std::string with_headers_inlined(std::string_view source);

}  // namespace qfuse::codegen
