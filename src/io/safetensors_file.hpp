// safetensors files, with tensors of any dtype. Data is mapped or streamed, never held whole.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "qfuse/tensor.hpp"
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

// Nothing if qfuse has no such dtype.
std::optional<DType> dtype_of(const StoredType& type);

class SafetensorsReader {
 public:
  explicit SafetensorsReader(const std::filesystem::path& path);

  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  const Metadata& metadata() const { return metadata_; }
  bool has(const std::string& name) const { return tensors_.contains(name); }
  const StoredTensor& at(const std::string& name) const;
  HostTensor load(const std::string& name) const;

 private:
  void read_header();

  std::filesystem::path path_;
  MappedFile file_;
  std::map<std::string, StoredTensor> tensors_;
  Metadata metadata_;
};

// Tensors are declared first, and may then be written in any order.
class SafetensorsWriter {
 public:
  using Contents = std::vector<std::pair<std::string, StoredType>>;

  SafetensorsWriter(const std::filesystem::path& path, Contents contents, const Metadata& metadata);

  void write(const std::string& name, std::span<const std::byte> bytes);
  void commit();

 private:
  struct Place {
    std::size_t offset;
    std::size_t size;
  };

  AtomicFile file_;
  std::size_t data_begins_ = 0;
  std::map<std::string, Place> unwritten_;
};

}  // namespace qfuse::io
