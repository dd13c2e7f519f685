#include "io/model_files.hpp"

#include <set>

#include "support/fail.hpp"

namespace qfuse::io {
namespace fs = std::filesystem;
namespace {

std::set<fs::path> indexed_shards(const Json& weight_map) {
  std::set<fs::path> names;
  for (const auto& item : weight_map.items()) {
    const fs::path name = as_string(item.value(), "weight_map");
    if (name != name.filename() || name.native().find('\0') != std::string::npos ||
        name.extension() != ".safetensors") {
      fail("{} names the shard '{}'; it must be a .safetensors file in the folder itself",
           kIndexFile, name.string());
    }
    names.insert(name);
  }
  return names;
}

std::set<fs::path> unindexed_shards(const fs::path& folder) {
  if (exists(symlink_status(folder / "model.safetensors"))) return {"model.safetensors"};
  std::set<fs::path> names;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    const bool hidden = path.filename().string().starts_with('.');
    if (path.extension() == ".safetensors" && !hidden) names.insert(path.filename());
  }
  return names;
}

Json read_quantization(const fs::path& folder, const Json& config) {
  Json settings = Json::object();
  for (const char* const name : kQuantizationFiles) settings.update(read_config(folder / name));
  for (const char* const key : kQuantizationKeys) {
    if (config.contains(key) && config[key].is_object()) settings.update(config[key]);
  }
  return settings;
}

}  // namespace

ModelFiles::ModelFiles(const fs::path& path) : path_(path) {
  try {
    is_folder_ = is_directory(path);
    is_folder_ ? open_folder() : add_shard(path);
  } catch (const fs::filesystem_error& error) {
    fail("cannot read '{}': {}", error.path1().string(), error.code().message());
  }
}

void ModelFiles::add_shard(const fs::path& path) {
  for (const auto& item : shards_.emplace_back(path).file.tensors()) {
    const auto [place, is_new] = shard_of_.emplace(item.first, shards_.size() - 1);
    if (!is_new) {
      fail("tensor '{}' is in both '{}' and '{}'", item.first, shards_[place->second].path.string(),
           path.string());
    }
  }
}

void ModelFiles::open_folder() {
  config_ = read_config(path_ / kConfigFile);
  Json index = read_config(path_ / kIndexFile);
  if (!index.empty() && !index["weight_map"].is_object()) {
    fail("'{}' has no weight_map", (path_ / kIndexFile).string());
  }
  const Json weight_map = index.empty() ? Json::object() : std::move(index["weight_map"]);
  for (const fs::path& name :
       index.empty() ? unindexed_shards(path_) : indexed_shards(weight_map)) {
    add_shard(path_ / name);
  }
  if (shards_.empty()) fail("'{}' is a folder with no .safetensors file", path_.string());
  for (const auto& item : weight_map.items()) {
    if (!has(item.key())) fail("{} lists '{}', but no shard has it", kIndexFile, item.key());
  }
}

const SafetensorsReader& ModelFiles::file_of(const std::string& key) const {
  const auto found = shard_of_.find(key);
  if (found == shard_of_.end()) fail("'{}' has no tensor '{}'", path_.string(), key);
  return shards_[found->second].file;
}

const Json& ModelFiles::quantization() const {
  const std::scoped_lock lock(mutex_);
  if (!quantization_) {
    const fs::path folder = is_folder_ ? path_ : path_.parent_path();
    quantization_ =
        read_quantization(folder, is_folder_ ? config_ : read_config(folder / kConfigFile));
  }
  return *quantization_;
}

}  // namespace qfuse::io
