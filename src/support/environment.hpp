#pragma once

#include <cstdlib>
#include <filesystem>
#include <optional>

namespace qfuse {

// An empty variable counts as unset.
inline std::optional<std::filesystem::path> path_from_environment(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets one
  if (value == nullptr || *value == '\0') return {};
  return value;
}

// Any value but 0 turns a switch on.
inline bool is_switched_on(const char* name) {
  return path_from_environment(name).value_or("0") != "0";
}

}  // namespace qfuse
