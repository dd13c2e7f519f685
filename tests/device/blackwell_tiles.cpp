// The default plans for sm_100 and sm_103 run on any GPU from sm_90 on, and in the emulator.
#include <set>

#include "plan/matmul_tiles.hpp"
#include "plan/plan.hpp"
#include "runtime/device.hpp"
#include "support/blackwell.hpp"
#include "support/matmuls.hpp"
#include "testing/together.hpp"

TEST_SUITE_BEGIN("blackwell_tiles");

namespace qfuse::test {
namespace {

bool is_too_old() {
  const bool is_old = runtime::Device::get().architecture().shared_bytes_per_sm <
                      plan::architecture_named("sm_103a").shared_bytes_per_sm;
  if (is_old) skip("this GPU has too little shared memory");
  return is_old;
}

struct Planned {
  plan::MatmulProblem problem;
  CompileOptions options;
};

// Its thread blocks are those of the layer, but there are few of them, and few stages to sum.
Planned shrunk(Planned planned, const plan::Tile& tile) {
  TileOverrides& fields = planned.options.matmul_tile = all_fields(tile);
  planned.options.matmul_strategy = strategy_name(tile);
  planned.problem.n = fields["n"] / 2 + 3;
  planned.problem.k = fields["split_k"] * fields[fields.contains("step_k") ? "step_k" : "k"];
  planned.problem.most_tokens = fields["m"];
  if (fields.contains("blocks_n")) fields["blocks_n"] = 1;
  return planned;
}

std::vector<Planned> every_matmul_tile() {
  std::vector<Planned> all;
  std::set<TileOverrides> seen;
  for (const char* const arch : kBlackwells) {
    for (const Layer layer : kB300Layers) {
      for (const int tokens : plan::kTokenClasses) {
        const Planned planned{{tokens, layer.n, layer.k, DType::BF16, {}, nf4(), DType::U8, 1, 0},
                              {.arch = arch}};
        const plan::Tile tile =
            choose_matmul_tile(planned.problem, {plan::architecture_named(arch), {}}).tile;
        if (!seen.insert(all_fields(tile)).second) continue;
        all.push_back(is_emulated() || tokens > 4096 ? shrunk(planned, tile) : planned);
      }
    }
  }
  return all;
}

TEST_CASE("every matmul tile of five layers, at every M") {
  if (is_too_old()) return;
  const std::vector<Planned> all = every_matmul_tile();
  CHECK_GE(all.size(), 20);
  run_together(all.size(), [&](std::size_t i) {
    check_every_element(all[i].problem, all[i].problem.most_tokens, all[i].options);
  });
}

TEST_CASE("every row-wise tile") {
  const HostTensors inputs{{"x", random_tensor(DType::BF16, {70, 512}, 1)},
                           {"offsets", ints({0, 9, 60})}};
  std::set<TileOverrides> seen;
  for (const char* const name : kBlackwells) {
    const plan::Architecture& arch = plan::architecture_named(name);
    for (const auto tile : {&plan::Architecture::quantize_tile, &plan::Architecture::grouped_tile,
                            &plan::Architecture::pointwise_tile}) {
      if (!seen.insert(plan::all_fields(arch.*tile)).second) continue;
      Fusion f;
      const Value x = input_like(f, inputs, "x");
      const Value offsets = input_like(f, inputs, "offsets");
      const Quantized q = tile == &plan::Architecture::grouped_tile
                              ? grouped_block_quantize(x, mxfp4(), offsets)
                              : quantize(x, nested(nf4()));
      f.output("restored", dequantize(q, DType::BF16));
      run_like_cpu(f, inputs, {.arch = name, .rowwise_tile = plan::all_fields(arch.*tile)});
    }
  }
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
