#pragma once

#include <fmt/core.h>

#include <string>

#include "support/once_map.hpp"

namespace qfuse {

// For what costs speed, but no result. Each message goes to standard error once in a process.
inline void warn_once(const std::string& message) {
  static auto& said = *new OnceMap<std::string, bool>;
  said.get(message, [&] {
    fmt::print(stderr, "qfuse: {}\n", message);
    return true;
  });
}

}  // namespace qfuse
