// A quick, seeded run of the fuzz targets. scripts/fuzz runs them under libFuzzer.
#include "fuzz/targets.hpp"
#include "support/checks.hpp"

TEST_SUITE_BEGIN("fuzz");

namespace qfuse::test {
namespace {

TEST_CASE("each reader takes its seeds, and takes or refuses whatever they are changed into") {
  constexpr int kInputs = 1000;
  for (const fuzz::Target* const target : fuzz::kTargets) {
    const fuzz::Seeds seeds = target->seeds();
    INFO(std::string(target->name));
    for (const std::string& seed : seeds) CHECK_MESSAGE(target->accepts(seed), seed);
    std::mt19937 engine(1);
    int refused = 0;
    for (int i = 0; i < kInputs; ++i) {
      std::string input = seeds[i % seeds.size()];
      for (int change = 0; change <= i % 3; ++change) input = fuzz::mutated(input, engine);
      INFO(input);
      REQUIRE_NOTHROW(refused += target->accepts(input) ? 0 : 1);
    }
    CHECK_GT(refused, 0);
    CHECK_LT(refused, kInputs);
  }
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
