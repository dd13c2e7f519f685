#include <cstdlib>

#include "emulator/controls.hpp"
#include "support/harness.hpp"

bool qfuse::test::is_emulated() { return true; }

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const char* __tsan_default_options() { return "halt_on_error=1"; }
extern "C" const char* __asan_default_options() { return "detect_leaks=0"; }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

int main(int argc, char** argv) {
  setenv("QFUSE_NVRTC", QFUSE_EMULATOR, 1);  // NOLINT(concurrency-mt-unsafe)
  qfuse::emulator::controls().runs_kernels = false;
  qfuse::emulator::controls().capabilities = {90, 80, 90};
  return qfuse::test::run_tests(argc, argv);
}
