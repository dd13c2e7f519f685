// QFUSE_FIRST_SEED and QFUSE_SEEDS choose other and more fusions.
#include "support/agreement.hpp"
#include "support/checks.hpp"
#include "support/parallel.hpp"
#include "support/random_fusion.hpp"

TEST_SUITE_BEGIN("random_graphs");

namespace qfuse::test {
namespace {

TEST_CASE("seeded random fusions agree with the reference") {
  const int first = setting("QFUSE_FIRST_SEED", 0);
  const int count = setting("QFUSE_SEEDS", is_emulated() ? 16 : 200);
  run_together(count, [&](std::size_t i) {
    const RandomFusion random = random_fusion(first + i, is_emulated());
    std::string problem;
    try {
      problem = disagreement(random.fusion, random.sizes, random.options);
    } catch (const Error& error) {
      problem = error.what();
    }
    INFO(fmt::format("seed {}, sizes {}\n{}", first + i, random.sizes, random.fusion.to_string()));
    CHECK_EQ(problem, "");
  });
  MESSAGE(count, " fusions from seed ", first);
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
