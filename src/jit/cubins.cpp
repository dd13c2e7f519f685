#include "jit/cubins.hpp"

#include "codegen/headers.hpp"
#include "jit/disk_cache.hpp"
#include "jit/nvrtc.hpp"
#include "support/environment.hpp"
#include "support/fail.hpp"
#include "support/once_map.hpp"

namespace qfuse::jit {
namespace {

// The machine that it was filled for may be unable to compile it again.
constexpr auto kAhead = DiskCache::Kind::Pinned;

std::string key_for_any_nvrtc(const std::string& source, std::string_view target) {
  return fmt::format("// {}\n{}", fmt::join(nvrtc_options(target), " "),
                     codegen::with_headers_inlined(source));
}

std::string with_this_nvrtc(const std::string& key) {
  return fmt::format("// {}\n{}", nvrtc_identity(), key);
}

std::string find_or_compile(const std::string& source, std::string_view target,
                            std::string_view name) {
  const DiskCache disk = DiskCache::of_user();
  const std::string key = key_for_any_nvrtc(source, target);
  std::optional<std::string> cubin = disk.find(key, kAhead);
  if (!cubin && has_nvrtc()) cubin = disk.find(with_this_nvrtc(key));
  if (cubin) return std::move(*cubin);
  if (is_switched_on("QFUSE_NO_COMPILE")) {
    fail(
        "{} for {} is not in the cache '{}', and QFUSE_NO_COMPILE is set. Run qfuse cache fill "
        "with the same fusion, sizes, options and tuning",
        name, target, disk.folder().value_or("").string());
  }
  cubin = compile_with_nvrtc(source, target).cubin;
  disk.store(with_this_nvrtc(key), *cubin);
  return std::move(*cubin);
}

}  // namespace

std::string cache_key(const std::string& source, std::string_view target) {
  return with_this_nvrtc(key_for_any_nvrtc(source, target));
}

const std::string& cubin_for(const std::string& source, std::string_view target,
                             std::string_view name) {
  static auto& cubins = *new OnceMap<std::pair<std::string, std::string>, std::string>;
  return cubins.get({std::string(target), source},
                    [&] { return find_or_compile(source, target, name); });
}

void store_ahead(const std::string& source, std::string_view target) {
  const DiskCache disk = DiskCache::of_user();
  const std::string key = key_for_any_nvrtc(source, target);
  if (!disk.find(key, kAhead)) disk.write(key, compile_with_nvrtc(source, target).cubin, kAhead);
}

}  // namespace qfuse::jit
