// Every row-wise tile gives the CPU's bytes, which the formats' suites tie to the golden ones.
#include "formats/formats.hpp"
#include "support/checks.hpp"
#include "testing/together.hpp"

TEST_SUITE_BEGIN("tiles");

namespace qfuse::test {
namespace {

struct Trial {
  Format format;
  TileOverrides tile;
  std::vector<HostTensors> runs{};
  Fusion fusion{};
};

std::vector<TileOverrides> every_tile() {
  std::vector<TileOverrides> tiles;
  for (int m = 1; m <= 8; m *= 2) {
    for (int k = 8; k <= 32; k *= 2) {
      for (int warps = 1; warps <= 32; warps *= 2) {
        tiles.push_back({{"m", m}, {"k", k}, {"warps", warps}});
      }
    }
  }
  return tiles;
}

bool is_allowed(Format format, const TileOverrides& tile) {
  const int k = tile.at("k");
  return k * info(format).bits >= 32 &&
         (format.block == kWholeRow ||
          (k <= format.block && format.block <= 32 * k * tile.at("warps")));
}

// The golden input, and random ones that end either side of a tile's edge.
Trial trial_of(Format format, DType dtype, const TileOverrides& tile) {
  const auto golden_input = [&](const char* file, const char* key) {
    return golden(file).at(fmt::format("{}.{}input", name_of(dtype), key));
  };
  const HostTensor input =
      info(format).family == Family::Absmax    ? golden_input("blockwise", "16451.")
      : info(format).family == Family::Integer ? golden_input("integers", "")
                                               : golden_input("block_scaled", "ragged.");
  Trial trial{format, tile, {{{"input", input}}}};
  Extents shape = input.shape();
  const std::int64_t row = shape.size() == 1 ? 1 : shape[1];
  const std::int64_t edge = std::max<std::int64_t>(
      std::int64_t{32} * tile.at("m") * tile.at("k") * tile.at("warps") / row, 1);
  for (const std::int64_t rows : {edge - 1, edge, edge + 1}) {
    shape[0] = rows;
    trial.runs.push_back({{"input", random_tensor(dtype, shape, rows)}});
  }

  Shape symbolic = shape_of(input);
  symbolic[0] = "m";
  const Value x = trial.fusion.input("input", dtype, symbolic);
  const bool grouped = format.layout == ScaleLayout::Grouped;
  const Quantized q =
      grouped ? grouped_block_quantize(x, format, trial.fusion.input("offsets", DType::I32, {5}))
              : quantize(x, format);
  trial.fusion.output("", q);
  trial.fusion.output("restored", dequantize(q, dtype));
  for (HostTensors& inputs : trial.runs) {
    if (grouped) inputs["offsets"] = ints(random_offsets(inputs.at("input").shape()[0], 5, 1));
  }
  return trial;
}

TEST_CASE("every tile, with every family of formats") {
  const std::vector<std::vector<Format>> families{
      {nf4(32), fp4(64), nested(nf4(64)), fp4(256), nested(fp4(256)), nf4(4096), nested(fp4(32))},
      {nvfp4(), nvfp4(ScaleLayout::Swizzled), nvfp4(ScaleLayout::Grouped)},
      {mxfp4(), mxfp8(ScaleLayout::Swizzled), mxfp4(ScaleLayout::Grouped, ScaleRule::Floor),
       mxfp8(), mxfp8(ScaleLayout::Grouped)},
      {qint4(32), qint2(64), symmetric(qint4()), qint4(kWholeRow), symmetric(qint2(kWholeRow))}};
  const std::vector<TileOverrides> tiles = every_tile();
  std::vector<Trial> trials;
  for (std::size_t i = 0; i < tiles.size(); i += is_emulated() ? 19 : 1) {
    for (const std::vector<Format>& family : families) {
      // Formats and dtypes take turns; the first allowed one is used.
      for (std::size_t turn = i; turn < i + family.size(); ++turn) {
        const Format format = family[turn % family.size()];
        if (!is_allowed(format, tiles[i])) continue;
        trials.push_back(trial_of(format, kFloatTypes.at((i + i / 3) % 3), tiles[i]));
        break;
      }
    }
  }
  CHECK_GE(trials.size(), is_emulated() ? 14 : 264);
  std::vector<Program> programs;
  programs.reserve(trials.size());
  for (const Trial& trial : trials)
    programs.push_back(compile(trial.fusion, {.rowwise_tile = trial.tile}));
  testing::prepare_together(programs, {{"m", 1}});
  for (const Trial& trial : trials) {
    INFO(describe(trial.format), fmt::format(", {}", trial.tile));
    for (const HostTensors& inputs : trial.runs) {
      run_like_cpu(trial.fusion, inputs, {.rowwise_tile = trial.tile},
                   {{"m", inputs.at("input").shape()[0]}}, 0);
    }
  }
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
