#include <fstream>

#include "fuzz/targets.hpp"
#include "jit/disk_cache.hpp"
#include "support/files.hpp"
#include "testing/process.hpp"

namespace qfuse::fuzz {
namespace {

constexpr std::string_view kKey = "the source";
constexpr std::string_view kValue = "the binary";

std::filesystem::path store_in(const jit::DiskCache& cache) {
  cache.write(kKey, kValue);
  return cache.entries().at(0).path;
}

Seeds seeds() {
  const TemporaryFolder folder;
  return {read_file(store_in(jit::DiskCache(folder.path())))};
}

void read(std::string_view input, const std::filesystem::path& folder) {
  const jit::DiskCache cache(folder);
  std::ofstream(store_in(cache)) << input;
  const std::optional<std::string> found = cache.find(kKey);
  if (!found) fail("a miss");
  require(found == kValue, "a damaged entry is a miss");
}

}  // namespace

const Target kCache{"cache", seeds, read};

}  // namespace qfuse::fuzz
