#include <algorithm>
#include <fstream>
#include <thread>

#include "jit/cubins.hpp"
#include "jit/disk_cache.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"
#include "testing/process.hpp"

TEST_SUITE_BEGIN("cache");

namespace qfuse::test {
namespace {

namespace fs = std::filesystem;
using jit::DiskCache;

std::string kernel_named(std::string_view name) {
  return fmt::format("extern \"C\" __global__ void {}() {{}}\n", name);
}

TEST_CASE(
    "an entry is found again, also after its folder moved, and only its owner may write there") {
  const TemporaryFolder root;
  DiskCache(root.path() / "a" / "cache").store("key", std::string("bi\0nary", 7));
  CHECK(fs::status(root.path() / "a" / "cache").permissions() == fs::perms::owner_all);
  fs::rename(root.path() / "a", root.path() / "b");
  const DiskCache moved(root.path() / "b" / "cache");
  CHECK_EQ(moved.find("key").value_or(""), std::string("bi\0nary", 7));
  CHECK_FALSE(moved.find("other key"));
}

TEST_CASE("an entry that is cut or altered anywhere is a miss") {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path());
  cache.store("key", "binary");
  const fs::path path = cache.entries().at(0).path;
  const std::string whole = read_file(path);
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string altered = whole;
    altered[i] ^= 1;
    for (const std::string& damaged : {altered, whole.substr(0, i)}) {
      std::ofstream(path, std::ios::binary) << damaged;
      REQUIRE_FALSE(cache.find("key"));
    }
  }
  cache.store("key", "binary");
  CHECK_EQ(cache.find("key").value_or(""), "binary");
}

TEST_CASE("a folder that cannot be written costs only speed") {
  const DiskCache cache("/dev/null/cache");
  CHECK_NOTHROW(cache.store("key", "binary"));
  CHECK_FALSE(cache.find("key"));
}

TEST_CASE("the key holds the target and the text of the headers in use, and no path") {
  const std::string source = "#include \"formats/nvfp4.cuh\"\n";
  const std::string key = jit::cache_key(source, "sm_90a");
  CHECK_NE(key, jit::cache_key(source, "sm_103a"));
  CHECK_NE(key.find("cvt.rn.bf16x2.f32"), std::string::npos);
  CHECK_EQ(key.find("mma.sync"), std::string::npos);
  CHECK_EQ(key.find("libnvrtc.so"), std::string::npos);
}

TEST_CASE("a kernel comes from memory, else from disk, else from NVRTC") {
  const DiskCache disk = DiskCache::of_user();
  disk.store(jit::cache_key(kernel_named("stored"), "sm_80"), "from disk");
  CHECK_EQ(jit::cubin_for(kernel_named("stored"), "sm_80"), "from disk");

  std::array<const std::string*, 4> cubins{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(cubins.size());
    for (const std::string*& cubin : cubins) {
      threads.emplace_back([&cubin] { cubin = &jit::cubin_for(kernel_named("fresh"), "sm_80"); });
    }
  }
  CHECK_EQ(std::ranges::count(cubins, cubins[0]), 4);
  CHECK(cubins[0]->starts_with("\177ELF"));
  CHECK(disk.find(jit::cache_key(kernel_named("fresh"), "sm_80")) == *cubins[0]);
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
