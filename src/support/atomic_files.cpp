#include "support/atomic_files.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "support/fail.hpp"
#include "support/files.hpp"

namespace qfuse {
namespace fs = std::filesystem;
namespace {

constexpr const char* kOpenFiles = "/proc/self/fd";

// Process ids repeat across the hosts that share a folder, so the name is random.
fs::path partial_in(const fs::path& folder) {
  std::random_device random;
  return folder / fmt::format(".qfuse-{:08x}{:08x}.partial", random(), random());
}

// Makes a folder's names outlast a power cut. Some file systems refuse, and need no such step.
void sync_names(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

bool is_mount_point(const fs::path& path) {
  struct statx status {};
  return statx(AT_FDCWD, path.c_str(), 0, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

}  // namespace

AtomicFile::AtomicFile(const fs::path& path, fs::path folder) : path_(path) {
  std::error_code absent;
  const fs::file_status earlier = fs::status(path, absent);
  if (fs::exists(earlier) && !fs::is_regular_file(earlier)) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    if (folder.empty()) folder = path.has_parent_path() ? path.parent_path() : ".";
    partial_ = partial_in(folder);
    // A private file stays private when it is replaced.
    const auto mode =
        fs::exists(earlier) ? static_cast<mode_t>(earlier.permissions()) & 0777 : 0666;
    if (access(kOpenFiles, X_OK) == 0) {
      descriptor_ = open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
    }
    is_named_ = descriptor_ < 0;
    if (is_named_)
      descriptor_ = open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  }
  if (descriptor_ < 0) fail_to_write(path_);
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (is_named_) unlink(partial_.c_str());
}

void AtomicFile::write(std::string_view data) {
  while (!data.empty()) {
    const ssize_t written = ::write(descriptor_, data.data(), data.size());
    if (written < 0 && errno != EINTR) fail_to_write(path_);
    data.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void AtomicFile::write_at(std::size_t offset, std::string_view data) const {
  for (std::size_t done = 0; done < data.size();) {
    const ssize_t written = pwrite(descriptor_, &data[done], data.size() - done, offset + done);
    if (written < 0 && errno != EINTR) fail_to_write(path_);
    done += std::max<ssize_t>(written, 0);
  }
  constexpr std::size_t kWorthAStart = 256 << 10;
  if (data.size() >= kWorthAStart) {
    sync_file_range(descriptor_, offset, data.size(), SYNC_FILE_RANGE_WRITE);
  }
}

void AtomicFile::sync() const {
  if (!partial_.empty() && fsync(descriptor_) != 0) fail_to_write(path_);
}

void AtomicFile::commit() {
  if (partial_.empty()) return;
  sync();
  // A link cannot replace a file, so even a nameless one goes by way of the hidden name.
  const std::string open_file = fmt::format("{}/{}", kOpenFiles, descriptor_);
  is_named_ = is_named_ || linkat(AT_FDCWD, open_file.c_str(), AT_FDCWD, partial_.c_str(),
                                  AT_SYMLINK_FOLLOW) == 0;
  if (!is_named_ || rename(partial_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
  is_named_ = false;
  sync_names(partial_.parent_path());
}

AtomicFolder::AtomicFolder(const fs::path& path) : path_(fs::weakly_canonical(fs::absolute(path))) {
  if (!path_.has_filename()) path_ = path_.parent_path();
  if (fs::exists(path_) && !(fs::is_directory(path_) && fs::is_empty(path_))) {
    fail("'{}' exists and is not an empty folder; remove it, or choose another", path.string());
  }
  if (is_mount_point(path_)) {
    fail("'{}' is a mount point, which cannot be replaced; choose a folder in it", path.string());
  }
  fs::create_directories(path_.parent_path());
  partial_ = partial_in(path_.parent_path());
}

AtomicFolder::~AtomicFolder() {
  std::error_code ignored;
  fs::remove_all(partial_, ignored);
}

void AtomicFolder::open() const {
  if (mkdir(partial_.c_str(), 0777) != 0) fail_to_write(path_);
}

void AtomicFolder::commit() const {
  sync_names(partial_);
  if (rename(partial_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
  sync_names(path_.parent_path());
}

void write_file(const fs::path& path, std::string_view data) {
  AtomicFile file(path);
  file.write(data);
  file.commit();
}

void remove_abandoned(const fs::path& folder) {
  const auto yesterday = fs::file_time_type::clock::now() - std::chrono::days(1);
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    if (fnmatch(".qfuse-????????????????.partial", entry->path().filename().c_str(), 0) != 0)
      continue;
    std::error_code gone;
    if (entry->last_write_time(gone) < yesterday && !gone) fs::remove_all(*entry, gone);
  }
}

void refuse_to_overwrite(const fs::path& input, const fs::path& output) {
  std::error_code absent;
  if (fs::equivalent(input, output, absent)) {
    fail("the output '{}' is also an input; choose another path", output.string());
  }
}

}  // namespace qfuse
