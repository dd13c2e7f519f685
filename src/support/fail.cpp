#include "support/fail.hpp"

namespace qfuse {

std::string printable(std::string_view text) {
  std::string result;
  for (const unsigned char c : text) {
    if (c < ' ' || c == 0x7F) {
      result += fmt::format("\\x{:02x}", c);
    } else {
      result += static_cast<char>(c);
    }
  }
  return result;
}

void throw_error(fmt::string_view message, fmt::format_args arguments) {
  throw Error(printable(fmt::vformat(message, arguments)));
}

}  // namespace qfuse
