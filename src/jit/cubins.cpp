#include "jit/cubins.hpp"

#include "codegen/headers.hpp"
#include "jit/disk_cache.hpp"
#include "jit/nvrtc.hpp"
#include "support/fail.hpp"
#include "support/once_map.hpp"

namespace qfuse::jit {

std::string cache_key(const std::string& source, std::string_view target) {
  return fmt::format("// {}: {}\n{}", nvrtc_identity(), fmt::join(nvrtc_options(target), " "),
                     codegen::with_headers_inlined(source));
}

const std::string& cubin_for(const std::string& source, std::string_view target) {
  static auto& cubins = *new OnceMap<std::pair<std::string, std::string>, std::string>;
  return cubins.get({std::string(target), source}, [&] {
    const DiskCache disk = DiskCache::of_user();
    const std::string key = cache_key(source, target);
    if (std::optional<std::string> cubin = disk.find(key)) return std::move(*cubin);
    std::string cubin = compile_with_nvrtc(source, target).cubin;
    disk.store(key, cubin);
    return cubin;
  });
}

}  // namespace qfuse::jit
