#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace qfuse {

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string read_file(const std::filesystem::path& path);

class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

// A file that appears whole on commit(), or not at all. Devices and pipes are written in place.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view data);
  void seek(std::size_t offset);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;  // empty when writing in place
  int descriptor_ = -1;
};

void write_file(const std::filesystem::path& path, std::string_view data);

// In one write, so that processes may share the file. A last line that was cut is ended first.
void append_lines(const std::filesystem::path& path, std::string_view lines);

// Tells texts apart; it does not resist forgery.
std::string digest(std::string_view bytes);

}  // namespace qfuse
