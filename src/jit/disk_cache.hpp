// One file for each entry. It holds its whole key and a checksum, so that a damaged or foreign
// file is only a miss.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::jit {

class DiskCache {
 public:
  // Without a folder, nothing is kept.
  explicit DiskCache(std::optional<std::filesystem::path> folder) : folder_(std::move(folder)) {}

  // $QFUSE_CACHE_DIR, else qfuse under $XDG_CACHE_HOME or ~/.cache.
  static DiskCache of_user();

  std::optional<std::string> find(std::string_view key) const;

  void write(std::string_view key, std::string_view value) const;

  // The same where a failure costs only speed: it is reported once, on standard error.
  void store(std::string_view key, std::string_view value) const;

  const std::optional<std::filesystem::path>& folder() const { return folder_; }
  const std::filesystem::path& made_folder() const;
  std::vector<std::filesystem::path> entries() const;

 private:
  std::filesystem::path path_of(std::string_view key) const;

  std::optional<std::filesystem::path> folder_;
};

}  // namespace qfuse::jit
