// libFuzzer's entry points, for the target that QFUSE_FUZZ_TARGET names. The last argument is the
// corpus, which gets the target's seeds, or an input to run again.
#include <fstream>

#include "fuzz/targets.hpp"
#include "support/environment.hpp"
#include "support/fail.hpp"

namespace {

const qfuse::fuzz::Target* target = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const std::string name = qfuse::path_from_environment("QFUSE_FUZZ_TARGET").value_or("");
  for (const qfuse::fuzz::Target* const each : qfuse::fuzz::kTargets) {
    if (each->name == name) target = each;
  }
  if (target == nullptr) qfuse::fail("QFUSE_FUZZ_TARGET is '{}', which is no target", name);
  const std::filesystem::path corpus = (*argv)[*argc - 1];
  int number = 0;
  for (const std::string& seed : target->seeds())
    std::ofstream(corpus / fmt::format("seed-{}", number++)) << seed;
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                    unsigned seed) {
  std::mt19937 engine(seed);
  if (engine() % 4 == 0) return LLVMFuzzerMutate(data, size, most);
  return qfuse::fuzz::mutated({data, data + size}, engine)
      .copy(reinterpret_cast<char*>(data), most);
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  target->accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
