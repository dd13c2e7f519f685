#include "jit/disk_cache.hpp"

#include <sys/stat.h>

#include <atomic>

#include "support/environment.hpp"
#include "support/fail.hpp"
#include "support/files.hpp"
#include "support/warn.hpp"

namespace qfuse::jit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".qfuse-kernel";

std::string first_line(std::string_view key, std::string_view value) {
  return fmt::format("qfuse kernel 1 {:016x} {:016x} {}\n", key.size(), value.size(),
                     digest(value));
}

}  // namespace

DiskCache DiskCache::of_user() {
  if (const auto chosen = path_from_environment("QFUSE_CACHE_DIR")) return DiskCache(chosen);
  if (const auto caches = path_from_environment("XDG_CACHE_HOME"))
    return DiskCache(*caches / "qfuse");
  if (const auto home = path_from_environment("HOME")) return DiskCache(*home / ".cache" / "qfuse");
  return DiskCache(std::nullopt);
}

fs::path DiskCache::path_of(std::string_view key) const {
  return *folder_ / fmt::format("{}{}", digest(key), kExtension);
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (!folder_) return {};
  std::string entry;
  try {
    entry = read_file(path_of(key));
  } catch (const Error&) {
    return {};
  }
  const std::size_t value_begins = first_line("", "").size() + key.size();
  if (entry.size() < value_begins) return {};
  std::string value = entry.substr(value_begins);
  if (!entry.starts_with(first_line(key, value).append(key))) return {};
  return value;
}

const fs::path& DiskCache::made_folder() const {
  if (!folder_) fail("there is no folder for the cache; set QFUSE_CACHE_DIR or HOME");
  // Whoever can write here chooses the code that runs. An existing folder keeps its mode.
  std::error_code reported_by_write;
  const fs::path folder = folder_->has_filename() ? *folder_ : folder_->parent_path();
  fs::create_directories(folder.parent_path(), reported_by_write);
  mkdir(folder.c_str(), S_IRWXU);
  return *folder_;
}

void DiskCache::write(std::string_view key, std::string_view value) const {
  made_folder();
  write_file(path_of(key), first_line(key, value).append(key).append(value));
}

void DiskCache::store(std::string_view key, std::string_view value) const {
  try {
    if (folder_) write(key, value);
  } catch (const Error& error) {
    static std::atomic_flag reported;
    if (!reported.test_and_set()) {
      warn_once(fmt::format("kernels are not kept on disk: {}. QFUSE_CACHE_DIR moves the cache.",
                            error.what()));
    }
  }
}

std::vector<fs::path> DiskCache::entries() const {
  std::vector<fs::path> paths;
  if (!folder_ || !fs::is_directory(*folder_)) return paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(*folder_)) {
    if (entry.path().extension() == kExtension) paths.push_back(entry.path());
  }
  return paths;
}

}  // namespace qfuse::jit
