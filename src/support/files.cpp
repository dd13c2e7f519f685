#include "support/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <random>
#include <sstream>
#include <system_error>

#include "support/fail.hpp"

namespace qfuse {
namespace fs = std::filesystem;
namespace {

[[noreturn]] void fail_to_read(const fs::path& path, int error) {
  fail("cannot read '{}': {}", path.string(), std::generic_category().message(error));
}

[[noreturn]] void fail_to_write(const fs::path& path) {
  fail("cannot write '{}': {}", path.string(), std::generic_category().message(errno));
}

// Process ids repeat across the hosts that share a folder, so the name is random.
fs::path partial_beside(const fs::path& path) {
  std::random_device random;
  return path.parent_path() / fmt::format(".qfuse-{:08x}{:08x}.partial", random(), random());
}

}  // namespace

std::string read_file(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) fail_to_read(path, EISDIR);
  std::ifstream file(path, std::ios::binary);
  if (!file) fail_to_read(path, errno);
  std::ostringstream text;
  text << file.rdbuf();
  return std::move(text).str();
}

MappedFile::MappedFile(const fs::path& path) {
  std::error_code size_error;
  const std::size_t size = fs::file_size(path, size_error);
  if (size_error) fail_to_read(path, size_error.value());
  if (size == 0) return;
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_to_read(path, errno);
  void* const address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int map_error = errno;
  close(descriptor);
  if (address == MAP_FAILED) fail_to_read(path, map_error);  // NOLINT(performance-no-int-to-ptr)
  bytes_ = {static_cast<std::byte*>(address), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

void MappedFile::release(std::span<const std::byte> part) const {
  // A read also maps the pages around it.
  constexpr std::size_t kAround = 2 << 20;
  const auto offset = static_cast<std::size_t>(part.data() - bytes_.data());
  const std::size_t begin = (offset - std::min(offset, kAround)) / kAround * kAround;
  const std::size_t end = std::min(bytes_.size(), offset + part.size() + kAround);
  madvise(bytes_.data() + begin, end - begin, MADV_DONTNEED);
}

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    partial_ = partial_beside(path);
    descriptor_ = open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) fail_to_write(path_);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!partial_.empty()) unlink(partial_.c_str());
}

void AtomicFile::write(std::string_view data) {
  while (!data.empty()) {
    const ssize_t written = ::write(descriptor_, data.data(), data.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_to_write(path_);
    data.remove_prefix(static_cast<std::size_t>(written));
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

void AtomicFile::commit() {
  if (partial_.empty()) return;
  if (fsync(descriptor_) != 0 || close(std::exchange(descriptor_, -1)) != 0 ||
      rename(partial_.c_str(), path_.c_str()) != 0) {
    fail_to_write(path_);
  }
  partial_.clear();
}

AtomicFolder::AtomicFolder(const fs::path& path) : path_(fs::weakly_canonical(fs::absolute(path))) {
  if (!path_.has_filename()) path_ = path_.parent_path();
  if (fs::exists(path_) && !(fs::is_directory(path_) && fs::is_empty(path_))) {
    fail("'{}' exists and is not an empty folder; remove it, or choose another", path.string());
  }
  std::error_code ignored;
  fs::create_directories(path_.parent_path(), ignored);
  partial_ = partial_beside(path_);
  if (mkdir(partial_.c_str(), 0777) != 0) fail_to_write(path);
}

AtomicFolder::~AtomicFolder() {
  std::error_code ignored;
  fs::remove_all(partial_, ignored);
}

void AtomicFolder::commit() {
  if (rename(partial_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
}

void refuse_to_overwrite(const fs::path& input, const fs::path& output) {
  std::error_code absent;
  if (fs::equivalent(input, output, absent)) {
    fail("the output '{}' is also an input; choose another path", output.string());
  }
}

void write_file(const fs::path& path, std::string_view data) {
  AtomicFile file(path);
  file.write(data);
  file.commit();
}

void append_lines(const fs::path& path, std::string_view lines) {
  std::ifstream earlier(path, std::ios::binary);
  const bool is_cut = earlier.seekg(-1, std::ios::end) && earlier.get() != '\n';
  std::ofstream file(path, std::ios::binary | std::ios::app);
  if (!(file << fmt::format("{}{}", is_cut ? "\n" : "", lines) << std::flush)) fail_to_write(path);
}

std::string digest(std::string_view bytes) {
  return fmt::format("{:016x}", std::hash<std::string_view>{}(bytes));
}

}  // namespace qfuse
