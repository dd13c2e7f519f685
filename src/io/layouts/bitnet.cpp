// BitNet b1.58 as transformers stores it: ternary weights, which are INT2 with a zero point of 1.
#include "formats/dtypes.hpp"
#include "io/layouts/integer_grid.hpp"

namespace qfuse::io {
namespace {

bool divides_by_scale(const Json& settings) {
  if (setting(settings, "quant_method") != "bitnet") {
    fail("if this is BitNet, only its config.json can say whether its scale multiplies or divides");
  }
  const std::string layer = setting(settings, "linear_class", "bitlinear");
  if (layer != "bitlinear" && layer != "autobitlinear") {
    fail("its linear_class is '{}'; allowed: bitlinear, autobitlinear", layer);
  }
  return layer == "bitlinear";
}

}  // namespace

std::optional<FoundWeight> recognize_bitnet(const ModelFiles& model, const std::string& key) {
  if (!key.ends_with(".weight_scale") || model.has(key + "_2")) return {};
  const std::string name = *stem_of(key, "_scale");
  if (!model.has(name) || model.at(name).type.dtype != "U8" ||
      element_count(model.at(key).type.shape) != 1) {
    return {};
  }
  const DType dtype = float_dtype(model, key);
  const float stored = load_as(model, key, dtype, {1}).to_floats()[0];
  const float scale = divides_by_scale(model.quantization()) ? 1 / stored : stored;
  const Extents& bytes = matrix_type(model, name).shape;
  const std::int64_t lines = bytes[0];
  const std::int64_t columns = bytes[1];
  // An inverse would lose bits in the model's dtype.
  const IntegerGrid grid({for_source(qint2(), DType::F32), {4 * lines, columns}, dtype}, columns);
  const auto read = [&model, name, grid, scale, lines, columns] {
    // A byte holds one column of four rows, a quarter of the matrix apart.
    const Fields codes(model.at(name).bytes, 2);
    HostTensors parts = grid.pack([&](std::int64_t row, std::int64_t column) {
      return codes[4 * (row % lines * columns + column) + row / lines];
    });
    grid.add(Part::Scales, parts, [&](auto /*row*/, auto /*group*/) { return scale; });
    grid.add(Part::ZeroPoints, parts, [](auto /*row*/, auto /*group*/) { return 1U; });
    return parts;
  };
  return FoundWeight{name, grid.type(), {name, key}, read};
}

}  // namespace qfuse::io
