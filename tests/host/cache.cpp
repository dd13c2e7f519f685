#include <algorithm>
#include <fstream>
#include <thread>

#include "codegen/headers.hpp"
#include "jit/cubins.hpp"
#include "jit/disk_cache.hpp"
#include "jit/nvrtc.hpp"
#include "support/atomic_files.hpp"
#include "support/children.hpp"
#include "support/files.hpp"
#include "support/parallel.hpp"
#include "support/shell.hpp"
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

TEST_CASE("the key holds the target and the text of the headers in use, and no path") {
  const std::string source = "#include \"formats/nvfp4.cuh\"\n";
  const std::string key = jit::cache_key(source, "sm_90a");
  CHECK_NE(key, jit::cache_key(source, "sm_103a"));
  for (const std::string& option : jit::nvrtc_options("sm_90a")) CHECK(has(key, option));
  CHECK(key.ends_with(codegen::with_headers_inlined(source)));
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

// Empty if the kernel of this name is what comes back.
std::string fetch(const std::string& name) {
  const std::string& cubin = jit::cubin_for(kernel_named(name), "sm_80");
  return cubin.starts_with("\177ELF") && has(cubin, ".text." + name + '\0')
             ? ""
             : "a wrong kernel for " + name;
}

void use_cache(const fs::path& folder) {
  setenv("QFUSE_CACHE_DIR", folder.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): in a new child
}

TEST_CASE("16 processes of 16 threads start cold on the same and on different kernels") {
  constexpr int kMany = 16;
  const TemporaryFolder folder;
  const auto start_all = [&] {
    std::array<pid_t, kMany> children{};
    for (int i = 0; i < kMany; ++i) {
      children.at(i) = start_child([&] {
        use_cache(folder.path() / "new");
        std::array<std::string, kMany> problems;
        run_together(
            kMany,
            [&](std::size_t thread) {
              problems.at(thread) = fetch(thread % 2 == 0 ? "common" : fmt::format("own{}", i));
            },
            kMany);
        return fmt::to_string(fmt::join(problems, ""));
      });
    }
    for (const pid_t child : children) CHECK_EQ(wait_for(child), 0);
    CHECK_EQ(std::distance(fs::directory_iterator(folder.path() / "new"), {}), kMany + 1);
  };
  start_all();

  std::map<fs::path, std::string> whole;
  for (const DiskCache::Entry& entry : DiskCache(folder.path() / "new").entries()) {
    std::string text = whole[entry.path] = read_file(entry.path);
    text[text.size() - 100] ^= 1;
    write_file(entry.path,
               text.substr(0, text.size() * (whole.size() % 3) / 2));  // empty, half, or altered
  }
  start_all();
  for (const auto& [path, text] : whole) CHECK(read_file(path) == text);
}

TEST_CASE("a writer that is killed leaves nothing, and the earlier entry stands") {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path());
  cache.write("key", "earlier");
  const auto die_while_writing = [&] {
    limit_files_to(1000, true);
    cache.write("key", std::string(2000, 'x'));
    return "it lived";
  };
  CHECK_EQ(in_child(die_while_writing), -SIGXFSZ);
  CHECK_EQ(cache.find("key").value_or(""), "earlier");
  CHECK_EQ(cache.entries().size(), 1);
}

TEST_CASE("a folder that is full, read-only, impossible or gone costs only speed") {
  constexpr uid_t kNobody = 65534;  // as root may write anywhere
  const TemporaryFolder folder;
  const std::vector<std::function<void()>> mishaps{
      [] { limit_files_to(100, false); }, [] { use_cache("/dev/null/cache"); },
      [&] {
        fs::permissions(folder.path(), fs::perms(0555));
        fetch("loads_nvrtc");
        std::ignore = setuid(kNobody);
      },
      [&] { fs::remove_all(folder.path()); }};
  for (const std::function<void()>& mishap : mishaps) {
    CHECK_EQ(in_child([&] { return use_cache(folder.path()), mishap(), fetch("unlucky"); }), 0);
    fs::permissions(folder.path(), fs::perms::owner_all);
  }
}

TEST_CASE("past the cap the entries that were used last stay, and so do pinned ones") {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path(), 3500);
  const std::string value(1000, 'x');
  cache.write("ahead", value + value + value + value, DiskCache::Kind::Pinned);
  for (const char* const key : {"a", "b", "c", "d"}) {
    for (const DiskCache::Entry& entry : cache.entries())
      fs::last_write_time(entry.path, entry.last_use - std::chrono::hours(1));
    cache.find("a");
    cache.write(key, value);
  }
  CHECK_FALSE(cache.find("b"));
  for (const char* const key : {"a", "c", "d"}) CHECK(cache.find(key));
  CHECK(cache.find("ahead", DiskCache::Kind::Pinned));
}

struct CacheCommands : Shell {
  int dump(const Words& more) {
    environment = {"QFUSE_CACHE_DIR=" + cache.string()};
    environment.insert(environment.end(), more.begin(), more.end());
    return run({"dump", "quantize", "--arch", "sm_80", "--emit", "cubin"});
  }

  fs::path cache = folder.path() / "cache";
};

TEST_CASE_FIXTURE(CacheCommands,
                  "an entry serves the same NVRTC anywhere, and no other of its size") {
  REQUIRE_EQ(dump({}), 0);
  const std::string cubin = printed;
  fs::rename(folder.path() / "cache", cache = folder.path() / "moved");
  const fs::path library = folder.path() / "libnvrtc.so";
  const Words elsewhere{"QFUSE_NO_COMPILE=1", "QFUSE_NVRTC=" + library.string()};
  fs::create_symlink(jit::nvrtc_path(), library);
  CHECK_EQ(dump(elsewhere), 0);
  CHECK(printed == cubin);

  write_file(library, "another version");  // replaces the link
  fs::resize_file(library, fs::file_size(jit::nvrtc_path()));
  CHECK_EQ(dump(elsewhere), 1);
  CHECK(has(errors, "is not in the cache"));
}

TEST_CASE_FIXTURE(CacheCommands,
                  "the cap is a setting, and clearing removes only the cache's own files") {
  CHECK_EQ(dump({"QFUSE_CACHE_MB=0"}), 0);
  CHECK(fs::is_empty(cache));
  CHECK_EQ(dump({"QFUSE_CACHE_MB=1GB"}), 1);
  CHECK(has(errors, "QFUSE_CACHE_MB is '1GB'"));
  CHECK_EQ(dump({}), 0);

  const std::array others{"tuning.jsonl", "mine.qfuse-kernel", ".qfuse-notes",
                          ".qfuse-0000000000000001.partial"};
  const fs::path abandoned = cache / ".qfuse-0000000000000002.partial";
  for (const char* const name : others) write_file(cache / name, "");
  write_file(abandoned, "");
  fs::last_write_time(abandoned, fs::last_write_time(abandoned) - std::chrono::days(2));
  CHECK_EQ(succeed({"cache", "clear"}), "removed 1 kernels\n");
  CHECK_EQ(std::distance(fs::directory_iterator(cache), {}), others.size());
  CHECK_FALSE(fs::exists(abandoned));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
