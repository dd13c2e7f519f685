#include "io/config_file.hpp"

#include <algorithm>

#include "support/atomic_files.hpp"
#include "support/fail.hpp"
#include "support/files.hpp"

namespace qfuse::io {
namespace {

constexpr std::uintmax_t kMaxBytes = 100'000'000;
constexpr std::array<std::string_view, 3> kSpecialNumbers{"-Infinity", "Infinity", "NaN"};

// The string that stands for a special number while the file is parsed.
std::string stand_in(std::string_view number) { return fmt::format(R"("\u0000{}")", number); }

std::string with_stand_ins(std::string text) {
  std::string result;
  std::size_t copied = 0;
  for_each_outside_strings(text, [&](std::size_t i) {
    for (const std::string_view number : kSpecialNumbers) {
      if (text[i] != number[0] || i < copied ||
          !std::string_view(text).substr(i).starts_with(number))
        continue;
      result.append(text, copied, i - copied).append(stand_in(number));
      copied = i + number.size();
    }
  });
  return copied == 0 ? std::move(text) : std::move(result.append(text, copied));
}

}  // namespace

Json read_config(const std::filesystem::path& path) {
  if (!exists(symlink_status(path))) return Json::object();
  std::string text = read_file(path, kMaxBytes);
  try {
    check_json_limits(text);  // before the text grows
    Json config = parse_json(with_stand_ins(std::move(text)));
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
    std::string restored;
    std::size_t copied = 0;
    for (auto at = text.find(marked); at != std::string::npos; at = text.find(marked, copied)) {
      restored.append(text, copied, at - copied).append(number);
      copied = at + marked.size();
    }
    text = restored.append(text, copied);
  }
  write_file(path, text);
}

Json without_quantization(Json config) {
  for (const char* const key : kQuantizationKeys) config.erase(key);
  return config;
}

std::string setting(const Json& object, const char* key, const char* absent) {
  if (!object.contains(key) || object[key].is_null()) return absent;
  std::string text = string_member(object, key);
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

}  // namespace qfuse::io
