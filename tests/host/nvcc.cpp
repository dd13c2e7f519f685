#include "support/atomic_files.hpp"
#include "support/checks.hpp"
#include "support/families.hpp"
#include "support/files.hpp"
#include "testing/process.hpp"

TEST_SUITE_BEGIN("nvcc");

namespace qfuse::test {
namespace {

TEST_CASE("dumped source compiles with nvcc as it stands") {
  if (std::string_view(QFUSE_NVCC).empty()) {
    skip("there is no nvcc");
    return;
  }
  const TemporaryFolder folder;
  const std::filesystem::path source = folder.path() / "fusion.cu";
  const std::filesystem::path log = folder.path() / "log";
  write_file(source, compile(every_kernel_family(), {.arch = "sm_90a"}).source());
  // For an object file, -arch would add code for plain sm_90, which has no wgmma.
  for (const auto& [target, kind] :
       {std::pair("-arch=sm_90a", "-cubin"), {"-gencode=arch=compute_90a,code=sm_90a", "-c"}}) {
    const int status =
        run_process({QFUSE_NVCC, target, kind, source, "-o", folder.path() / "out"}, {}, log);
    CHECK_EQ(read_file(log), "");
    CHECK_EQ(status, 0);
  }
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
