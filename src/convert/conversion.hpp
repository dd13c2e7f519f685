// Streams a model's tensors to their new files, several at once, within a bound on memory.
#pragma once

#include "convert/backend.hpp"
#include "convert/output.hpp"
#include "qfuse/convert.hpp"

namespace qfuse::convert {

struct Task {
  std::string name;
  std::vector<std::string> keys;  // what it reads; it writes to the shard of the first
  std::size_t memory_bytes;       // the most that it holds
  std::function<void(const Backend&, io::SafetensorsWriter&)> run;
};

class Conversion {
 public:
  Conversion(const io::ModelFiles& input, const ConvertOptions& options);

  void copy(const std::string& key);

  // Gives the plan in which to declare what the task writes.
  ShardPlan& add(Task task);

  // `quantization` goes into a folder's config.
  void run(const std::filesystem::path& output, const Json& quantization, ConvertReport& report);

 private:
  std::size_t shard_of(const std::string& key) const { return input_.keys().at(key); }

  const io::ModelFiles& input_;
  const ConvertOptions& options_;
  std::vector<ShardPlan> plans_;
  std::vector<std::string> copied_;
  std::vector<Task> tasks_;
};

// Calls visit(offset, bytes) on a tensor's pieces, of which only one is in memory at a time.
void for_each_piece(const io::ModelFiles& model, const std::string& key,
                    const std::function<void(std::size_t, std::span<const std::byte>)>& visit);

}  // namespace qfuse::convert
