// Generates the configuration and the operands for runtime_kernels/matmul/tcgen05/.
#include "codegen/epilogue.hpp"
#include "codegen/matmul_operands.hpp"
#include "formats/dtypes.hpp"

namespace qfuse::codegen {
namespace {

std::string tensor_maps(KernelWriter& writer, const Operands& operands,
                        const plan::Tcgen05Tile& tile) {
  std::vector<std::string> x_maps;
  for (const int tokens : {tile.m, device::kLowBoxTokens}) {
    x_maps.push_back(writer.tensor_map({.tensor = operands.x,
                                        .row_bytes = operands.k * tile.weights.bits / 8,
                                        .box_rows = tokens,
                                        .box_lines = 1}));
  }
  return fmt::format("{{{}, {{{{{}}}}}}}", fmt::join(x_maps, ", "),
                     operands.weight_maps(tile.n, tile.weights.bits));
}

std::string scales(KernelWriter& writer, const Operands& operands) {
  if (!operands.weight.format) return "{}";
  const auto pointer = [&](ir::NodeId id) { return writer.input({id, Part::Scales}); };
  const std::string x = pointer(operands.x);
  return fmt::format("{{{}, {{{{{}}}}}}}", x, operands.for_each_weight(pointer));
}

std::string scale_rows(KernelWriter& writer, const ir::Node& x) {
  if (!x.type.format || !x.offsets) return "SameScaleRows{}";
  const std::array fields{writer.input({*x.offsets}),
                          x.output_offsets ? writer.input({*x.output_offsets}) : "nullptr",
                          fmt::format("i32({})", writer.row_count()), writer.faults()};
  return fmt::format("GroupedScaleRows<Groups>{{{}}}", fmt::join(fields, ", "));
}

}  // namespace

KernelSource generate(KernelWriter& writer, const plan::Tcgen05Tile& tile) {
  writer.include("matmul/tcgen05/tcgen05.cuh");
  const Operands operands(writer);
  const ir::Node& x = writer.graph()[operands.x];
  const std::string maps = tensor_maps(writer, operands, tile);
  std::string body = declare_schedule(writer, operands, tile);
  body += fmt::format("  const auto scale_rows = {};\n", scale_rows(writer, x));
  body += fmt::format(
      "  const Tcgen05Loader<Config, decltype(scale_rows)> loader(\n      {}, {}, scale_rows);\n",
      maps, scales(writer, operands));
  body += declare_epilogue(writer);
  body += "  run_tcgen05<Config>(loader, schedule, epilogue);\n";
  return writer.finish(
      fmt::format("  using Activation = {};\n{}", info(usual_product_dtype(x.type)).device_type,
                  tile_config(writer, operands, tile, "Tcgen05Tile")),
      body);
}

}  // namespace qfuse::codegen
