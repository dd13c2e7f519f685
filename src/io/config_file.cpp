#include "io/config_file.hpp"

#include <algorithm>

#include "support/fail.hpp"
#include "support/files.hpp"

namespace qfuse::io {
namespace {

constexpr std::uintmax_t kMaxBytes = 100'000'000;
constexpr std::array<std::string_view, 3> kSpecialNumbers{"-Infinity", "Infinity", "NaN"};

// The string that stands for a special number while the file is parsed.
std::string stand_in(std::string_view number) { return fmt::format(R"("\u0000{}")", number); }

std::string with_stand_ins(std::string_view text) {
  std::string result;
  for (bool in_string = false; !text.empty();) {
    const auto* const number = std::ranges::find_if(
        kSpecialNumbers, [&](std::string_view word) { return text.starts_with(word); });
    if (!in_string && number != kSpecialNumbers.end()) {
      result += stand_in(*number);
      text.remove_prefix(number->size());
    } else {
      const std::string_view piece = text.substr(0, in_string && text[0] == '\\' ? 2 : 1);
      in_string ^= piece == "\"";
      result += piece;
      text.remove_prefix(piece.size());
    }
  }
  return result;
}

}  // namespace

Json read_config(const std::filesystem::path& path) {
  if (!exists(symlink_status(path))) return Json::object();
  const MappedFile file(path);
  try {
    if (file.bytes().size() > kMaxBytes) fail("it has more than {} bytes", kMaxBytes);
    Json config = parse_json(with_stand_ins(as_text(file.bytes())));
    if (!config.is_object()) fail("it is not a JSON object");
    return config;
  } catch (const Error& error) {
    fail("'{}': {}", path.string(), error.what());
  }
}

void write_config(const std::filesystem::path& path, const Json& config) {
  std::string text = config.dump(2) + "\n";
  for (const std::string_view number : kSpecialNumbers) {
    const std::string marked = stand_in(number);
    for (auto at = text.find(marked); at != std::string::npos; at = text.find(marked, at)) {
      text.replace(at, marked.size(), number);
    }
  }
  write_file(path, text);
}

std::string setting(const Json& object, const char* key, const char* absent) {
  if (!object.contains(key) || object[key].is_null()) return absent;
  std::string text = string_member(object, key);
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

}  // namespace qfuse::io
