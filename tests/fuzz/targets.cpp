#include "fuzz/targets.hpp"

#include <algorithm>

#include "testing/process.hpp"

namespace qfuse::fuzz {
namespace {

constexpr std::array kNumbers{"0",
                              "1",
                              "2",
                              "3",
                              "4",
                              "7",
                              "8",
                              "16",
                              "31",
                              "32",
                              "33",
                              "64",
                              "128",
                              "256",
                              "4096",
                              "65536",
                              "-1",
                              "0.5",
                              "1e40",
                              "1073741824",
                              "2147483647",
                              "4294967296",
                              "1099511627776",
                              "9223372036854775807",
                              "null",
                              "[]",
                              "{}",
                              "true",
                              "\"m\""};

// The run of such characters at or after `from`.
template <class Belongs>
std::pair<std::size_t, std::size_t> run_at(std::string_view text, std::size_t from,
                                           Belongs belongs) {
  const auto* begin = std::find_if(text.begin() + from, text.end(), belongs);
  while (begin != text.begin() && belongs(begin[-1])) --begin;
  return {begin - text.begin(), std::find_if_not(begin, text.end(), belongs) - begin};
}

}  // namespace

bool Target::accepts(std::string_view input) const {
  const TemporaryFolder folder;
  try {
    read(input, folder.path());
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::string mutated(std::string text, std::mt19937& engine) {
  if (text.empty()) return text;
  const std::size_t here = engine() % text.size();
  const std::size_t there = engine() % text.size();
  const auto copy_run = [&](auto belongs) {
    const auto [target, target_size] = run_at(text, here, belongs);
    const auto [source, source_size] = run_at(text, there, belongs);
    return text.replace(target, target_size, text.substr(source, source_size));
  };
  switch (engine() % 8) {
    case 0: text[here] = static_cast<char>(engine()); return text;
    case 1: return text.erase(here, 1 + engine() % 16);
    case 2: return copy_run([](char c) { return c != '\n'; });
    case 3:
    case 4: return copy_run([](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
    default:
      const auto [first, size] = run_at(text, here, [](char c) { return c >= '0' && c <= '9'; });
      return text.replace(first, size, kNumbers.at(engine() % kNumbers.size()));
  }
}

}  // namespace qfuse::fuzz
