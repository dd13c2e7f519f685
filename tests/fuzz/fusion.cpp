#include "formats/dtypes.hpp"
#include "fuzz/targets.hpp"
#include "ir/graph.hpp"
#include "support/random_fusion.hpp"
#include "testing/samples.hpp"

namespace qfuse::fuzz {
namespace {

Seeds seeds() {
  Seeds all(60);
  for (std::uint32_t seed = 0; seed < all.size(); ++seed)
    all[seed] = test::random_fusion(seed, true).fusion.to_json();
  return all;
}

void read(std::string_view input, const std::filesystem::path& /*folder*/) {
  const Fusion fusion = Fusion::from_json(input);
  require(Fusion::from_json(fusion.to_json()).to_string() == fusion.to_string(),
          "a fusion survives being saved");

  Sizes sizes;
  std::int64_t largest = 0;
  for (ir::NodeId id = 0; id < fusion.graph().size(); ++id) {
    const Shape& shape = fusion.graph()[id].type.shape;
    for (const Dim& dim : shape) {
      if (!dim.is_fixed()) sizes[dim.symbol] = input.size() % 3 == 0 ? 3 : 70;
    }
    largest = std::max(largest, element_count(ir::resolve(shape, sizes)));
  }
  const Program program = compile(fusion, {.arch = input.size() % 2 == 0 ? "sm_90a" : "sm_103a"});
  program.plan(sizes);
  require(!program.generated_source(sizes).empty(), "a fusion has a kernel");

  constexpr std::int64_t kMostEvaluated = 1 << 14;
  if (largest > kMostEvaluated) return;
  HostTensors inputs;
  testing::add_sample_inputs(inputs, fusion, sizes);
  evaluate(fusion, inputs, sizes);
}

}  // namespace

const Target kFusion{"fusion", seeds, read};

}  // namespace qfuse::fuzz
