#include <cstdlib>

#include "support/harness.hpp"

bool qfuse::test::is_emulated() { return true; }

// Loaded kernels are kept on purpose, and the leak check does not run in all containers.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "detect_leaks=0"; }

int main(int argc, char** argv) {
  setenv("QFUSE_NVRTC", QFUSE_EMULATOR, 1);  // NOLINT(concurrency-mt-unsafe)
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  setenv("ASAN_OPTIONS", __asan_default_options(), 0);  // for the commands that tests run
  return qfuse::test::run_tests(argc, argv);
}
