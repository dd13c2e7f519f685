#include "convert/output.hpp"

namespace qfuse::convert {
namespace fs = std::filesystem;

Output::Output(const io::ModelFiles& input, const fs::path& path,
               const std::vector<ShardPlan>& plans)
    : input_(input), plans_(plans), other_files_(input) {
  refuse_to_overwrite(input.path(), path);
  if (input.is_folder()) folder_.emplace(path);
  const fs::path parent = absolute(folder_ ? folder_->partial() : path).parent_path();
  remove_abandoned(parent);
  for (std::size_t i = 0; i < plans.size(); ++i) {
    shards_.emplace_back(folder_ ? folder_->partial() / input.shards()[i].path.filename() : path,
                         plans[i].contents, plans[i].metadata, parent);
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

void Output::commit(const Json& quantization) {
  if (!folder_) return shards_[0].commit();
  // The long wait comes before anything has a name.
  for (const io::SafetensorsWriter& shard : shards_) shard.sync();
  folder_->open();
  for (io::SafetensorsWriter& shard : shards_) shard.commit();
  if (shards_.size() > 1 || exists(input_.path() / io::kIndexFile)) write_index();
  Json config = io::without_quantization(input_.config());
  if (!quantization.is_null()) config[io::kQuantizationKey] = quantization;
  if (!config.empty()) io::write_config(folder_->partial() / io::kConfigFile, config);
  other_files_.copy_to(folder_->partial());
  folder_->commit();
}

std::uint64_t planned_bytes(const std::vector<ShardPlan>& plans) {
  std::uint64_t bytes = 0;
  for (const ShardPlan& plan : plans) {
    for (const auto& item : plan.contents) bytes += bytes_of(item.second);
  }
  return bytes;
}

}  // namespace qfuse::convert
