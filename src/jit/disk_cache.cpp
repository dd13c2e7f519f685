#include "jit/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>

#include "support/atomic_files.hpp"
#include "support/environment.hpp"
#include "support/fail.hpp"
#include "support/files.hpp"
#include "support/numbers.hpp"
#include "support/warn.hpp"

namespace qfuse::jit {
namespace {

namespace fs = std::filesystem;
using Kind = DiskCache::Kind;

constexpr std::size_t kMostEntryBytes = 256 << 20;

std::string_view extension_of(Kind kind) {
  return kind == Kind::Pinned ? ".pinned.qfuse-kernel" : ".qfuse-kernel";
}

// Nothing for a name that the cache never gives.
std::optional<Kind> kind_of(std::string_view name) {
  const std::size_t digits = name.find_first_not_of("0123456789abcdef");
  for (const Kind kind : {Kind::Evictable, Kind::Pinned}) {
    if (digits == digest("").size() && name.substr(digits) == extension_of(kind)) return kind;
  }
  return {};
}

std::string first_line(std::string_view key, std::string_view value) {
  return fmt::format("qfuse kernel 1 {:016x} {:016x} {}\n", key.size(), value.size(),
                     digest(value));
}

std::optional<fs::path> folder_of_user() {
  if (auto chosen = path_from_environment("QFUSE_CACHE_DIR")) return chosen;
  if (const auto caches = path_from_environment("XDG_CACHE_HOME")) return *caches / "qfuse";
  if (const auto home = path_from_environment("HOME")) return *home / ".cache" / "qfuse";
  return {};
}

std::uintmax_t megabytes_of_user() {
  const std::optional<fs::path> text = path_from_environment("QFUSE_CACHE_MB");
  if (!text) return DiskCache::kUsualMegabytes;
  if (const auto number = number_in<std::uint32_t>(text->native())) return *number;
  fail("QFUSE_CACHE_MB is '{}'; it must be a whole number of MiB", text->string());
}

}  // namespace

DiskCache DiskCache::of_user() { return DiskCache(folder_of_user(), megabytes_of_user() << 20); }

fs::path DiskCache::path_of(std::string_view key, Kind kind) const {
  return *folder_ / fmt::format("{}{}", digest(key), extension_of(kind));
}

std::optional<std::string> DiskCache::find(std::string_view key, Kind kind) const {
  if (!folder_) return {};
  const fs::path path = path_of(key, kind);
  std::string entry;
  try {
    entry = read_file(path, kMostEntryBytes);
  } catch (const Error&) {
    return {};
  }
  const std::size_t value_begins = first_line("", "").size() + key.size();
  if (entry.size() < value_begins) return {};
  std::string value = entry.substr(value_begins);
  if (!entry.starts_with(first_line(key, value).append(key))) return {};
  if (kind == Kind::Evictable) utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // marks its use
  return value;
}

void DiskCache::make_folder() const {
  if (!folder_) fail("there is no folder for the cache; set QFUSE_CACHE_DIR or HOME");
  // Whoever can write here chooses the code that runs. An existing folder keeps its mode.
  std::error_code reported_by_write;
  const fs::path folder = folder_->has_filename() ? *folder_ : folder_->parent_path();
  fs::create_directories(folder.parent_path(), reported_by_write);
  mkdir(folder.c_str(), S_IRWXU);
}

void DiskCache::write(std::string_view key, std::string_view value, Kind kind) const {
  make_folder();
  const fs::path path = path_of(key, kind);
  std::error_code reported_by_write;
  if (is_other(status(path, reported_by_write)))
    remove(path, reported_by_write);  // a pipe would block
  write_file(path, first_line(key, value).append(key).append(value));
  drop_least_used();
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

void DiskCache::drop_least_used() const {
  remove_abandoned(*folder_);
  std::vector<Entry> all = entries();
  std::ranges::sort(all, std::greater{}, &Entry::last_use);
  std::uintmax_t bytes = 0;
  for (const Entry& entry : all) {
    if (entry.kind == Kind::Pinned) continue;
    bytes += entry.bytes;
    std::error_code gone;
    if (bytes > most_bytes_) remove(entry.path, gone);
  }
}

std::size_t DiskCache::clear() const {
  const std::vector<Entry> all = entries();
  for (const Entry& entry : all) remove(entry.path);
  if (folder_) remove_abandoned(*folder_);
  return all.size();
}

// Another process may remove any of them meanwhile.
std::vector<DiskCache::Entry> DiskCache::entries() const {
  std::vector<Entry> found;
  std::error_code error;
  for (fs::directory_iterator file(folder_.value_or(""), error); !error && file != end(file);
       file.increment(error)) {
    const std::optional<Kind> kind = kind_of(file->path().filename().native());
    if (!kind) continue;
    std::error_code no_file;
    const std::uintmax_t bytes = file->file_size(no_file);
    if (!no_file) found.push_back({*file, *kind, bytes, file->last_write_time(no_file)});
  }
  return found;
}

}  // namespace qfuse::jit
