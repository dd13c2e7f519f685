#include "qfuse/device.hpp"
#include "support/harness.hpp"

bool qfuse::test::is_emulated() { return false; }

int main(int argc, char** argv) {
  if (const auto reason = qfuse::why_no_gpu()) return qfuse::test::skip(*reason);
  return qfuse::test::run_tests(argc, argv);
}
