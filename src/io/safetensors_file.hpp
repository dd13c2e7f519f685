// safetensors files, with tensors of any dtype. Data is mapped or streamed, never held whole.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "qfuse/tensor.hpp"
#include "support/atomic_files.hpp"
#include "support/files.hpp"

namespace qfuse::io {

using Metadata = std::map<std::string, std::string>;

struct StoredType {
  std::string dtype;  // as the file spells it
  Extents shape;
};

struct StoredTensor {
  StoredType type;
  std::span<const std::byte> bytes;
};

StoredType stored_type(DType dtype, Extents shape);

std::size_t bytes_of(const StoredType& type);

// Nothing if qfuse has no such dtype.
std::optional<DType> dtype_of(const StoredType& type);

class SafetensorsReader {
 public:
  explicit SafetensorsReader(const std::filesystem::path& path);

  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  const Metadata& metadata() const { return metadata_; }
  bool has(const std::string& name) const { return tensors_.contains(name); }
  const StoredTensor& at(const std::string& name) const;
  HostTensor borrow(const std::string& name) const;  // for as long as the reader lives
  HostTensor load(const std::string& name) const;

  // Says that a tensor, or a piece of it, need not stay in memory.
  void release(std::span<const std::byte> bytes) const;

 private:
  void read_header();

  std::filesystem::path path_;
  MappedFile file_;
  std::map<std::string, StoredTensor> tensors_;
  Metadata metadata_;
  mutable std::atomic<std::size_t> releases_ = 0;
};

// Tensors are declared first, and may then be written in any order, by any thread.
class SafetensorsWriter {
 public:
  using Contents = std::vector<std::pair<std::string, StoredType>>;

  // `folder` is as for AtomicFile.
  SafetensorsWriter(const std::filesystem::path& path, Contents contents, const Metadata& metadata,
                    const std::filesystem::path& folder = {});

  // A tensor may be written in pieces.
  void write(const std::string& name, std::span<const std::byte> bytes, std::size_t offset = 0);
  void sync() const;
  void commit();

 private:
  struct Place {
    Place(std::size_t first, std::size_t bytes) : offset(first), size(bytes) {}

    std::size_t offset;
    std::size_t size;
    std::atomic<std::size_t> written = 0;
  };

  AtomicFile file_;
  std::size_t data_begins_ = 0;
  std::map<std::string, Place> places_;
};

}  // namespace qfuse::io
