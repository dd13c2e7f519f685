#include "runtime/tuning_file.hpp"

#include <mutex>
#include <sstream>

#include "codegen/headers.hpp"
#include "jit/disk_cache.hpp"
#include "support/environment.hpp"
#include "support/fail.hpp"
#include "support/files.hpp"
#include "support/json.hpp"
#include "support/warn.hpp"

namespace qfuse::runtime {
namespace {

namespace fs = std::filesystem;

constexpr int kVersion = 1;
constexpr std::uintmax_t kMostBytes = 64 << 20;
constexpr int kMostDamagedLines = 1000;
constexpr const char* kVariable = "QFUSE_TUNING_FILE";

void read_line(const std::string& line, const std::string& gpu, plan::Tuning::Entries& entries) {
  const Json entry = parse_json(line);
  if (const int version = int_member(entry, "qfuse_tuning"); version != kVersion) {
    fail("it has version {}, and this release reads {}", version, kVersion);
  }
  if (string_member(entry, "gpu") != gpu) return;
  const Json& tile = member(entry, "tile");
  const Json& gain = member(entry, "gain");
  if (!tile.is_object() || !gain.is_number()) fail("'tile' must be an object, and 'gain' a number");
  plan::Tuned tuned{{string_member(entry, "strategy")},
                    gain.get<double>(),
                    string_member(entry, "source") != kernel_source_digest()};
  for (const auto& field : tile.items()) {
    tuned.request.tile[field.key()] = int_member(tile, field.key().c_str());
  }
  // Releases may share a file.
  const auto [place, is_new] = entries.try_emplace(string_member(entry, "kernel"), tuned);
  if (!tuned.is_stale || place->second.is_stale) place->second = tuned;
}

fs::path append_to_tuning(std::string_view lines) {
  if (!path_from_environment(kVariable)) jit::DiskCache::of_user().make_folder();
  fs::path path = tuning_path().value();
  append_lines(path, lines);
  return path;
}

}  // namespace

std::optional<fs::path> tuning_path() {
  if (auto chosen = path_from_environment(kVariable)) return chosen;
  const std::optional<fs::path> folder = jit::DiskCache::of_user().folder();
  return folder ? std::optional(*folder / "tuning.jsonl") : std::nullopt;
}

const std::string& kernel_source_digest() {
  static const std::string& all = *new std::string([] {
    std::string digests;
    for (const codegen::Header& header : codegen::embedded_headers())
      digests += digest(header.text);
    return digest(digests);
  }());
  return all;
}

plan::Tuning read_tuning(const fs::path& path, const std::string& gpu) {
  const std::string origin = fmt::format("'{}'", path.string());
  plan::Tuning::Entries entries;
  std::istringstream lines(read_file(path, kMostBytes));
  std::string first_damage;
  int damaged = 0;
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    try {
      if (line.find_first_not_of(" \t\r") != std::string::npos) read_line(line, gpu, entries);
    } catch (const Error& error) {
      if (damaged++ == 0) first_damage = fmt::format("line {}: {:.200}", number, error.what());
      if (damaged > kMostDamagedLines) fail("{} is not a tuning file; {}", origin, first_damage);
    }
  }
  if (damaged > 0) {
    warn_once(fmt::format("{} of the lines of {} cannot be read and {} ignored; {}", damaged,
                          origin, damaged == 1 ? "is" : "are", first_damage));
  }
  return {std::move(entries), origin};
}

plan::Tuning load_tuning(const std::string& gpu) {
  const std::optional<fs::path> path = tuning_path();
  std::error_code absent;
  if (gpu.empty() || !path || !fs::exists(*path, absent)) return {};
  try {
    // A model compiles hundreds of programs, so the file is parsed only when it has changed.
    using State = std::tuple<fs::path, std::uintmax_t, fs::file_time_type>;
    static std::mutex mutex;
    static auto& by_gpu = *new std::map<std::string, std::pair<State, plan::Tuning>>;
    const State state{*path, fs::file_size(*path, absent), fs::last_write_time(*path, absent)};
    const std::scoped_lock lock(mutex);
    std::pair<State, plan::Tuning>& last = by_gpu[gpu];
    if (last.first != state) last = {state, read_tuning(*path, gpu)};
    return last.second;
  } catch (const Error& error) {
    warn_once(fmt::format("tuning is ignored: {}", error.what()));
    return {};
  }
}

fs::path writable_tuning_path() { return append_to_tuning(""); }

void add_tuning(const std::string& gpu, const std::string& kernel, const plan::Tuned& tuned) {
  const nlohmann::ordered_json entry{{"qfuse_tuning", kVersion},
                                     {"gpu", gpu},
                                     {"source", kernel_source_digest()},
                                     {"kernel", kernel},
                                     {"strategy", tuned.request.strategy},
                                     {"tile", tuned.request.tile},
                                     {"gain", std::round(1000 * tuned.gain) / 1000}};
  append_to_tuning(entry.dump() + "\n");
}

}  // namespace qfuse::runtime
