// One file for each entry. It holds its whole key and a checksum, so that a damaged or foreign
// file is only a miss. Any number of processes may share a folder, without locks.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::jit {

class DiskCache {
 public:
  static constexpr std::uintmax_t kUsualMegabytes = 1024;

  // A pinned entry is never dropped to make room, and does not count against the cap.
  enum class Kind { Evictable, Pinned };

  struct Entry {
    std::filesystem::path path;
    Kind kind;
    std::uintmax_t bytes;
    std::filesystem::file_time_type last_use;
  };

  // Without a folder, nothing is kept.
  explicit DiskCache(std::optional<std::filesystem::path> folder,
                     std::uintmax_t most_bytes = kUsualMegabytes << 20)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  // $QFUSE_CACHE_DIR, else qfuse under $XDG_CACHE_HOME or ~/.cache, with $QFUSE_CACHE_MB.
  static DiskCache of_user();

  std::optional<std::string> find(std::string_view key, Kind kind = Kind::Evictable) const;

  void write(std::string_view key, std::string_view value, Kind kind = Kind::Evictable) const;

  // The same where a failure costs only speed: it is reported once, on standard error.
  void store(std::string_view key, std::string_view value) const;

  // Gives the number of entries that there were.
  std::size_t clear() const;

  const std::optional<std::filesystem::path>& folder() const { return folder_; }
  void make_folder() const;
  std::vector<Entry> entries() const;

 private:
  std::filesystem::path path_of(std::string_view key, Kind kind) const;
  void drop_least_used() const;

  std::optional<std::filesystem::path> folder_;
  std::uintmax_t most_bytes_;
};

}  // namespace qfuse::jit
