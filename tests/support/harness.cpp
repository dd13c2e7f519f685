#define DOCTEST_CONFIG_IMPLEMENT
#include "support/harness.hpp"

#include <doctest/doctest.h>

#include "support/environment.hpp"
#include "testing/process.hpp"

namespace qfuse::test {
namespace {

constexpr int kSkipped = 77;

bool skipped = false;

}  // namespace

int skip(std::string_view reason) {
  fmt::print("skipped: {}\n", reason);
  skipped = true;
  return kSkipped;
}

int setting(const char* name, int usual) {
  const std::optional<std::filesystem::path> text = path_from_environment(name);
  return text ? std::stoi(*text) : usual;
}

int run_tests(int argc, char** argv) noexcept try {
  const TemporaryFolder cache;
  setenv("QFUSE_CACHE_DIR", cache.path().c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  unsetenv("QFUSE_TUNING_FILE");                       // NOLINT(concurrency-mt-unsafe)
  const int status = doctest::Context(argc, argv).run();
  return status == 0 && skipped ? kSkipped : status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

}  // namespace qfuse::test
