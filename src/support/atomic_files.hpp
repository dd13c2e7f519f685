// Files and folders that appear whole on commit(), or not at all.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>

namespace qfuse {

// Until then it has no name, so even a killed process leaves nothing. Where the file system cannot
// do that, as on NFS, it has a hidden one. Devices and pipes are written in place.
class AtomicFile {
 public:
  // It waits in `folder`, which by default is its own.
  explicit AtomicFile(const std::filesystem::path& path, std::filesystem::path folder = {});
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view data);
  // From any thread. The data sets out for the disk at once, so that sync() has little to wait for.
  void write_at(std::size_t offset, std::string_view data) const;
  void sync() const;
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;  // empty when writing in place
  int descriptor_ = -1;
  bool is_named_ = false;
};

// It replaces only an empty folder.
class AtomicFolder {
 public:
  explicit AtomicFolder(const std::filesystem::path& path);
  AtomicFolder(const AtomicFolder&) = delete;
  AtomicFolder& operator=(const AtomicFolder&) = delete;
  ~AtomicFolder();

  // Where its files go before the commit. It exists only after open().
  const std::filesystem::path& partial() const { return partial_; }
  void open() const;
  void commit() const;

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
};

void write_file(const std::filesystem::path& path, std::string_view data);

// Removes the hidden names that killed writers have left in a folder, once they are a day old.
void remove_abandoned(const std::filesystem::path& folder);

void refuse_to_overwrite(const std::filesystem::path& input, const std::filesystem::path& output);

}  // namespace qfuse
