#include "convert/output.hpp"

#include <algorithm>
#include <set>

#include "convert/selection.hpp"
#include "support/fail.hpp"

namespace qfuse::convert {
namespace fs = std::filesystem;
namespace {

// Beside the new shards, the same weights in another form would be stale, and large.
bool holds_weights(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename();
  if (entry.is_directory()) {
    return is_one_of(name, {"original", "onnx", "openvino", "coreml", "metal"}) ||
           fs::exists(entry.path() / io::kIndexFile) || name.starts_with("checkpoint-");
  }
  return name.ends_with(".index.json") ||
         is_one_of(entry.path().extension().string(),
                   {".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".h5", ".msgpack", ".ot",
                    ".onnx", ".gguf", ".tflite"});
}

// Links are followed, because the Hugging Face cache is made of them.
void copy_entry(const fs::path& from, const fs::path& to, const fs::path& output) {
  if (!is_directory(from)) return write_file(to, as_text(MappedFile(from).bytes()));
  create_directory(to);
  for (const fs::path& entry : fs::directory_iterator(from)) {
    if (!is_directory(entry) || !equivalent(entry, output))
      copy_entry(entry, to / entry.filename(), output);
  }
}

std::vector<std::string> copy_other_files(const io::ModelFiles& input, const fs::path& output) {
  std::set<fs::path> rewritten{io::kConfigFile, io::kIndexFile};
  rewritten.insert(io::kQuantizationFiles.begin(), io::kQuantizationFiles.end());
  for (const io::ModelFiles::Shard& shard : input.shards()) rewritten.insert(shard.path.filename());
  std::vector<std::string> left_out;
  for (const fs::directory_entry& entry : fs::directory_iterator(input.path())) {
    const fs::path name = entry.path().filename();
    if (rewritten.contains(name) || name.string().starts_with('.')) continue;
    if (holds_weights(entry)) {
      left_out.push_back(name);
    } else {
      copy_entry(entry, output / name, output);
    }
  }
  std::ranges::sort(left_out);
  return left_out;
}

}  // namespace

Output::Output(const io::ModelFiles& input, const fs::path& path,
               const std::vector<ShardPlan>& plans)
    : input_(input), plans_(plans) {
  refuse_to_overwrite(input.path(), path);
  if (input.is_folder()) folder_.emplace(path);
  for (std::size_t i = 0; i < plans.size(); ++i) {
    shards_.emplace_back(folder_ ? folder_->partial() / input.shards()[i].path.filename() : path,
                         plans[i].contents, plans[i].metadata);
  }
}

void Output::write_index() const {
  Json index{{"metadata", {{"total_size", planned_bytes(plans_)}}}};
  for (std::size_t i = 0; i < plans_.size(); ++i) {
    for (const auto& item : plans_[i].contents) {
      index["weight_map"][item.first] = input_.shards()[i].path.filename().string();
    }
  }
  io::write_config(folder_->partial() / io::kIndexFile, index);
}

std::vector<std::string> Output::commit(const Json& quantization) {
  for (io::SafetensorsWriter& shard : shards_) shard.commit();
  if (!folder_) return {};
  if (shards_.size() > 1 || exists(input_.path() / io::kIndexFile)) write_index();
  Json config = input_.config();
  config.erase("compression_config");
  config.erase(io::kQuantizationKey);
  if (!quantization.is_null()) config[io::kQuantizationKey] = quantization;
  if (!config.empty()) io::write_config(folder_->partial() / io::kConfigFile, config);
  std::vector<std::string> left_out = copy_other_files(input_, folder_->partial());
  folder_->commit();
  return left_out;
}

std::uint64_t planned_bytes(const std::vector<ShardPlan>& plans) {
  std::uint64_t bytes = 0;
  for (const ShardPlan& plan : plans) {
    for (const auto& item : plan.contents) bytes += bytes_of(item.second);
  }
  return bytes;
}

}  // namespace qfuse::convert
