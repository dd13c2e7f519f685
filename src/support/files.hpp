#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace qfuse {

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Refuses what is longer than `most_bytes`, and what is no regular file, without reading it.
std::string read_file(const std::filesystem::path& path, std::size_t most_bytes = SIZE_MAX);

// With the cause that errno has.
[[noreturn]] void fail_to_write(const std::filesystem::path& path);

class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

  // Takes a part's pages out of this process's memory. They come back if they are read again.
  void release(std::span<const std::byte> part) const;

 private:
  std::span<std::byte> bytes_;
};

// In one write, so that processes may share the file. A last line that was cut is ended first.
void append_lines(const std::filesystem::path& path, std::string_view lines);

// Tells texts apart; it does not resist forgery.
std::string digest(std::string_view bytes);

}  // namespace qfuse
