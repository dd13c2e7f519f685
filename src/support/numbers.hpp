#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace qfuse {

// Nothing unless all of the text is a number.
template <class Number>
std::optional<Number> number_in(std::string_view text) {
  Number number{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && stop == text.data() + text.size() ? std::optional(number)
                                                                   : std::nullopt;
}

}  // namespace qfuse
