#include "convert/conversion.hpp"

#include <condition_variable>

#include "support/fail.hpp"
#include "support/parallel.hpp"

namespace qfuse::convert {
namespace {

// Enough to keep the disk, the bus and the GPU busy together.
constexpr std::int64_t kWorkers = 6;
constexpr std::size_t kLeastBudget = 64 << 20;
constexpr std::size_t kPieceBytes = 8 << 20;
constexpr std::size_t kWorthTheGpu = 32 << 10;  // less takes a core no longer than a trip there

class MemoryBudget {
 public:
  explicit MemoryBudget(std::size_t bytes) : free_(bytes) {}

  // Waits for the bytes, which the result holds for as long as it lives.
  auto reserve(std::size_t bytes) {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [&] { return free_ >= bytes; });
    free_ -= bytes;
    const auto give_back = [bytes](MemoryBudget* budget) {
      const std::scoped_lock again(budget->mutex_);
      budget->free_ += bytes;
      budget->freed_.notify_all();
    };
    return std::unique_ptr<MemoryBudget, decltype(give_back)>(this, give_back);
  }

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  std::size_t free_;
};

}  // namespace

void for_each_piece(const io::ModelFiles& model, const std::string& key,
                    const std::function<void(std::size_t, std::span<const std::byte>)>& visit) {
  const std::span<const std::byte> bytes = model.at(key).bytes;
  for (std::size_t offset = 0; offset < bytes.size(); offset += kPieceBytes) {
    const auto piece = bytes.subspan(offset, std::min(kPieceBytes, bytes.size() - offset));
    visit(offset, piece);
    model.file_of(key).release(piece);
  }
}

Conversion::Conversion(const io::ModelFiles& input, const ConvertOptions& options)
    : input_(input), options_(options) {
  for (const io::ModelFiles::Shard& shard : input.shards()) {
    plans_.push_back({{}, shard.file.metadata()});
  }
}

void Conversion::copy(const std::string& key) {
  plans_[shard_of(key)].contents.emplace_back(key, input_.at(key).type);
  copied_.push_back(key);
}

ShardPlan& Conversion::add(Task task) {
  return plans_[shard_of(tasks_.emplace_back(std::move(task)).keys[0])];
}

void Conversion::run(const std::filesystem::path& output, const Json& quantization,
                     ConvertReport& report) try {
  for (const auto& item : input_.keys()) report.input_bytes += input_.at(item.first).bytes.size();
  std::mutex mutex;
  std::uint64_t done = 0;
  const auto advance = [&](std::size_t bytes) {
    const std::scoped_lock lock(mutex);
    if (options_.progress) options_.progress(done += bytes, report.input_bytes);
  };
  std::size_t largest = 0;
  for (const Task& task : tasks_) largest = std::max(largest, task.memory_bytes);
  MemoryBudget budget(std::max(kLeastBudget, 2 * largest));

  // The driver takes long to start, so the copying goes on meanwhile.
  const std::shared_future<std::unique_ptr<Backend>> backend =
      std::async(std::launch::async, [&] { return std::make_unique<Backend>(options_.device); });
  const Backend cpu("cpu");
  Output files(input_, output, plans_);
  const auto copy_tensor = [&](const std::string& key) {
    for_each_piece(input_, key, [&](std::size_t offset, std::span<const std::byte> piece) {
      files.shard(shard_of(key)).write(key, piece, offset);
      advance(piece.size());
    });
  };
  const auto run_task = [&](const Task& task) {
    const bool is_tiny = options_.device.empty() && task.memory_bytes < kWorthTheGpu;
    const Backend& device = is_tiny ? cpu : *backend.get();
    const auto reservation = budget.reserve(task.memory_bytes);
    try {
      task.run(device, files.shard(shard_of(task.keys[0])));
    } catch (const Error& error) {
      fail("tensor '{}': {}", task.name, error.what());
    }
    for (const std::string& key : task.keys) {
      input_.release(key);
      advance(input_.at(key).bytes.size());
    }
  };
  const auto do_job = [&](std::size_t i) {
    i < copied_.size() ? copy_tensor(copied_[i]) : run_task(tasks_[i - copied_.size()]);
  };
  run_together(copied_.size() + tasks_.size(), do_job, kWorkers);

  report.device = backend.get()->description();
  report.converted = tasks_.size();
  report.copied = copied_.size();
  report.output_bytes = planned_bytes(plans_);
  files.commit(quantization);
  if (!files.left_out().empty()) {
    report.notes.push_back(
        fmt::format("not copied, as other forms of the weights or links to folders: {}",
                    fmt::join(files.left_out(), ", ")));
  }
} catch (const std::filesystem::filesystem_error& error) {
  fail("cannot use '{}': {}", error.path1().string(), error.code().message());
}

}  // namespace qfuse::convert
