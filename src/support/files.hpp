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

  // Takes a part's pages out of this process's memory. They come back if they are read again.
  void release(std::span<const std::byte> part) const;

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
  // From any thread. The data sets out for the disk at once, so that commit() has little to wait
  // for.
  void write_at(std::size_t offset, std::string_view data) const;
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;  // empty when writing in place
  int descriptor_ = -1;
};

// A folder that appears whole on commit(), or not at all. It replaces only an empty one.
class AtomicFolder {
 public:
  explicit AtomicFolder(const std::filesystem::path& path);
  AtomicFolder(const AtomicFolder&) = delete;
  AtomicFolder& operator=(const AtomicFolder&) = delete;
  ~AtomicFolder();

  const std::filesystem::path& partial() const { return partial_; }
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
};

void refuse_to_overwrite(const std::filesystem::path& input, const std::filesystem::path& output);

void write_file(const std::filesystem::path& path, std::string_view data);

// In one write, so that processes may share the file. A last line that was cut is ended first.
void append_lines(const std::filesystem::path& path, std::string_view lines);

// Tells texts apart; it does not resist forgery.
std::string digest(std::string_view bytes);

}  // namespace qfuse
