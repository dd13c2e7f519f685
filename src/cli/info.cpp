#include "cli/commands.hpp"
#include "formats/formats.hpp"
#include "io/layout.hpp"
#include "jit/disk_cache.hpp"
#include "jit/nvrtc.hpp"
#include "runtime/device.hpp"
#include "runtime/tuning_file.hpp"

namespace qfuse::cli {
namespace {

// A missing part is worth a line, not a refusal.
template <class Describe>
void show(std::string_view label, Describe describe) {
  try {
    fmt::print("{}: {}\n", label, describe());
  } catch (const Error& error) {
    fmt::print("{}: none ({})\n", label, error.what());
  }
}

std::string describe_gpus() {
  std::vector<std::string> lines;
  for (int i = 0; i < runtime::device_count(); ++i) {
    const runtime::Device& gpu = runtime::Device::get(i);
    lines.push_back(fmt::format("{} ({}, {} SMs)", gpu.name(), gpu.architecture().name,
                                gpu.architecture().sm_count));
  }
  return fmt::format("{}; driver for CUDA {}", fmt::join(lines, ", "), runtime::driver_version());
}

}  // namespace

void show_info() {
  fmt::print("qfuse {}\n", QFUSE_VERSION);
  show("GPU", describe_gpus);
  show("NVRTC",
       [] { return fmt::format("{} at {}", jit::nvrtc_version(), jit::nvrtc_path().string()); });
  show_cache();
  fmt::print("tuning file: {}\n", runtime::tuning_path().value_or("none").string());
}

void show_file_info(const std::string& path) {
  const io::ModelFiles model(path);
  for (const auto& item : model.keys()) {
    const io::StoredType& type = model.at(item.first).type;
    fmt::print("{}: {}{}\n", printable(item.first), type.dtype, type.shape);
  }
  show("quantized weights", [&] {
    const io::Inventory inventory = take_inventory(model);
    for (const auto& [name, found] : inventory.weights) {
      const WeightType& type = found.type;
      fmt::print("quantized {}: {}{} from {}{}\n", printable(name), describe(type.format),
                 type.shape, name_of(type.dtype), type.reordered ? ", reordered" : "");
    }
    return inventory.weights.size();
  });
}

void show_cache() {
  const jit::DiskCache cache = jit::DiskCache::of_user();
  if (!cache.folder()) return fmt::print("cache: none (set QFUSE_CACHE_DIR or HOME)\n");
  const std::vector<jit::DiskCache::Entry> entries = cache.entries();
  std::uintmax_t bytes = 0;
  for (const jit::DiskCache::Entry& entry : entries) bytes += entry.bytes;
  fmt::print("cache: {} kernels, {} bytes, in {}\n", entries.size(), bytes,
             cache.folder()->string());
}

void clear_cache() { fmt::print("removed {} kernels\n", jit::DiskCache::of_user().clear()); }

}  // namespace qfuse::cli
