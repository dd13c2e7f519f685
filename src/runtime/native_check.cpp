#include "runtime/native_check.hpp"

#include "formats/dispatch.hpp"
#include "jit/cubins.hpp"
#include "jit/disk_cache.hpp"
#include "native/check_sizes.cuh"
#include "qfuse/device.hpp"
#include "runtime/launch.hpp"
#include "support/once_map.hpp"
#include "support/warn.hpp"

namespace qfuse::runtime {
namespace {

constexpr const char* kName = "qfuse_native_check";
constexpr std::string_view kPassed = "passed";

std::string run_check(const Device& gpu) {
  CUfunction function = gpu.load(native_check_source(), kName, 0);
  const DeviceTensor memory(DType::U8, {sizeof(device::NativeCheckMemory)}, gpu.ordinal());
  CUdeviceptr arguments = address_of(memory.data());
  const DeviceScope scope(gpu);
  launch(function, {device::kNativeCheckBlocks, device::kNativeCheckThreads, 0, 1}, &arguments,
         nullptr, false);
  const HostTensor result = memory.to_host();
  const auto& agreed = elements_of<device::NativeCheckMemory>(result.bytes())[0].agreed;
  return std::ranges::all_of(agreed.items, std::identity{}) ? std::string(kPassed) : "failed";
}

std::string verdict_on(const Device& gpu) {
  const jit::DiskCache disk = jit::DiskCache::of_user();
  const std::string key =
      fmt::format("// the verdict on {} with CUDA {}\n{}", gpu.name(), driver_version(),
                  jit::cubin_for(native_check_source(), gpu.architecture().name, kName));
  if (std::optional<std::string> kept = disk.find(key)) return *kept;
  std::string verdict = run_check(gpu);
  try {
    disk.write(key, verdict);
  } catch (const Error&) {
    // With a read-only cache, each process checks for itself.
  }
  return verdict;
}

}  // namespace

std::string native_check_source() { return "#include \"native/check.cuh\"\n"; }

bool passes_native_check(const Device& device) {
  if (!device.architecture().has_tcgen05()) return false;
  static auto& verdicts = *new OnceMap<int, bool>;
  return verdicts.get(device.ordinal(), [&] {
    if (verdict_on(device) == kPassed) return true;
    warn_once(fmt::format(
        "the {}'s FP4 conversions or 256-bit loads differ from the software ones, and are not used",
        device.name()));
    return false;
  });
}

}  // namespace qfuse::runtime
