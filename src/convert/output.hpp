// Where a converted model goes: a file for a file, and a folder with the same shards for a folder.
#pragma once

#include <deque>

#include "convert/other_files.hpp"

namespace qfuse::convert {

struct ShardPlan {
  io::SafetensorsWriter::Contents contents;
  io::Metadata metadata;
};

class Output {
 public:
  Output(const io::ModelFiles& input, const std::filesystem::path& path,
         const std::vector<ShardPlan>& plans);

  io::SafetensorsWriter& shard(std::size_t number) { return shards_[number]; }

  // A folder also gets its index, the input's other files, and `quantization` in its config unless
  // that is null.
  void commit(const Json& quantization);
  const std::vector<std::string>& left_out() const { return other_files_.left_out(); }

 private:
  void write_index() const;

  const io::ModelFiles& input_;
  const std::vector<ShardPlan>& plans_;
  OtherFiles other_files_;
  std::optional<AtomicFolder> folder_;
  std::deque<io::SafetensorsWriter> shards_;
};

std::uint64_t planned_bytes(const std::vector<ShardPlan>& plans);

}  // namespace qfuse::convert
