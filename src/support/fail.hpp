#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <string_view>

#include "qfuse/error.hpp"

namespace qfuse {

// With control characters spelled out, so that a name from a file cannot break a line.
std::string printable(std::string_view text);

[[noreturn]] void throw_error(fmt::string_view message, fmt::format_args arguments);

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw_error(message, fmt::make_format_args(args...));
}

}  // namespace qfuse
