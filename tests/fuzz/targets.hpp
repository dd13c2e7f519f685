// The readers of untrusted files, as a fuzzer calls them.
#pragma once

#include <array>
#include <filesystem>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace qfuse::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  std::string_view name;
  Seeds (*seeds)();
  // It may refuse the input with an Error, and must fail in no other way. `folder` is empty.
  void (*read)(std::string_view input, const std::filesystem::path& folder);

  bool accepts(std::string_view input) const;
};

extern const Target kSafetensors, kCheckpoint, kFusion, kCache, kTuning;

inline const std::array kTargets{&kSafetensors, &kCheckpoint, &kFusion, &kCache, &kTuning};

inline void require(bool condition, const char* promise) {
  if (!condition) throw std::logic_error(promise);
}

// One change that mostly leaves a text readable: to a number, a word, a line or a byte.
std::string mutated(std::string text, std::mt19937& engine);

}  // namespace qfuse::fuzz
