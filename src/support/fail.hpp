#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "qfuse/error.hpp"

namespace qfuse {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace qfuse
