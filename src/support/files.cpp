#include "support/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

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

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // Process ids repeat across the hosts that share a folder, so the name is random.
    std::random_device random;
    partial_ = path.parent_path() / fmt::format(".qfuse-{:08x}{:08x}.partial", random(), random());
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

void AtomicFile::seek(std::size_t offset) {
  if (lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET) < 0) fail_to_write(path_);
}

void AtomicFile::commit() {
  if (partial_.empty()) return;
  if (fsync(descriptor_) != 0 || close(std::exchange(descriptor_, -1)) != 0 ||
      rename(partial_.c_str(), path_.c_str()) != 0) {
    fail_to_write(path_);
  }
  partial_.clear();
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
