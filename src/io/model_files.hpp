// The tensors and settings of a model: one file, or a Hugging Face folder with its shards.
#pragma once

#include <deque>
#include <mutex>

#include "io/config_file.hpp"
#include "io/safetensors_file.hpp"

namespace qfuse::io {

class ModelFiles {
 public:
  struct Shard {
    explicit Shard(const std::filesystem::path& file_path) : path(file_path), file(file_path) {}

    std::filesystem::path path;
    SafetensorsReader file;
  };

  explicit ModelFiles(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  bool is_folder() const { return is_folder_; }
  const std::deque<Shard>& shards() const { return shards_; }

  // Each tensor's name, and the number of its shard.
  const std::map<std::string, std::size_t>& keys() const { return shard_of_; }
  bool has(const std::string& key) const { return shard_of_.contains(key); }
  const SafetensorsReader& file_of(const std::string& key) const;
  const StoredTensor& at(const std::string& key) const { return file_of(key).at(key); }
  void release(const std::string& key) const { file_of(key).release(at(key).bytes); }

  // A folder's config.json; empty for a file.
  const Json& config() const { return config_; }

  // How the model was quantized; empty if nothing says. For a file, its neighbours are asked.
  const Json& quantization() const;

 private:
  void add_shard(const std::filesystem::path& path);
  void open_folder();

  std::filesystem::path path_;
  bool is_folder_ = false;
  std::deque<Shard> shards_;
  std::map<std::string, std::size_t> shard_of_;
  Json config_ = Json::object();
  mutable std::mutex mutex_;
  mutable std::optional<Json> quantization_;
};

}  // namespace qfuse::io
