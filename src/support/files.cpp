#include "support/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "support/fail.hpp"

namespace qfuse {
namespace fs = std::filesystem;
namespace {

[[noreturn]] void fail_to_read(const fs::path& path, int error) {
  fail("cannot read '{}': {}", path.string(), std::generic_category().message(error));
}

std::size_t size_of_file(const fs::path& path) {
  std::error_code error;
  const std::size_t size = fs::file_size(path, error);
  if (error == std::errc::not_supported) fail("'{}' is not a regular file", path.string());
  if (error) fail_to_read(path, error.value());
  return size;
}

}  // namespace

void fail_to_write(const fs::path& path) {
  const int error = errno;
  fail("cannot write '{}': {}", path.string(), std::generic_category().message(error));
}

std::string read_file(const fs::path& path, std::size_t most_bytes) {
  const std::size_t size = size_of_file(path);
  if (size > most_bytes)
    fail("'{}' has {} bytes; the limit is {}", path.string(), size, most_bytes);
  std::ifstream file(path, std::ios::binary);
  std::string text(size, '\0');
  if (!file || file.read(text.data(), size).bad()) fail_to_read(path, errno);
  text.resize(file.gcount());
  return text;
}

MappedFile::MappedFile(const fs::path& path) {
  const std::size_t size = size_of_file(path);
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
