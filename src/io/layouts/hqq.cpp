// An HQQLinear. Its settings are small tensors beside the codes.
#include "formats/dtypes.hpp"
#include "io/layouts/integer_grid.hpp"

namespace qfuse::io {
namespace {

constexpr std::array kNames{"W_q",
                            "scale",
                            "zero",
                            "nbits",
                            "group_size",
                            "shape",
                            "axis",
                            "packing",
                            "unpack_view_dtype",
                            "view_as_float",
                            "quant_scale",
                            "quant_zero",
                            "compute_dtype",
                            "offload_meta",
                            "encoded_state_dict",
                            "stores_quant_config",
                            "channel_wise",
                            "optimize",
                            "round_zero"};

int bits_of(const ModelFiles& model, const std::string& prefix) {
  const auto is = [&](const char* name, std::int64_t value) {
    return load_integers(model, prefix + name) == Extents{value};
  };
  for (const char* const name : {"quant_scale", "quant_zero"}) {
    if (model.has(prefix + name) && !is(name, 0))
      fail("it has {}, which qfuse does not read", name);
  }
  if (!is("axis", 1)) fail("its axis is not 1, so its groups do not lie within rows");
  const std::string_view packing = as_text(model.at(prefix + "packing").bytes);
  if (packing != "4bit_u8" && packing != "2bit_u8") {
    fail("its packing is '{}'; allowed: 4bit_u8, 2bit_u8", packing.substr(0, 32));
  }
  return packing[0] - '0';
}

HostTensors read_parts(const ModelFiles& model, const std::string& prefix, const IntegerGrid& grid,
                       std::int64_t groups) {
  const WeightType& type = grid.type();
  const int bits = info(type.format).bits;
  // The flat tensor is cut into equal runs, and byte i holds element i of each, the first on top.
  const std::span<const std::byte> bytes = model.at(prefix + "W_q").bytes;
  const Fields codes(bytes, bits);
  const std::int64_t run = std::ssize(bytes);
  const int runs = 8 / bits;
  HostTensors parts = grid.pack([&](std::int64_t row, std::int64_t column) {
    const std::int64_t i = row * type.shape[1] + column;
    return codes[i % run * runs + (runs - 1 - i / run)];
  });
  for (const auto& [part, name] : {std::pair(Part::Scales, "scale"), {Part::ZeroPoints, "zero"}}) {
    const std::vector<float> values =
        load_as(model, prefix + name, type.dtype, {type.shape[0], groups}).to_floats();
    grid.add(part, parts, [&](auto row, auto group) { return values[row * groups + group]; });
  }
  return parts;
}

}  // namespace

std::optional<FoundWeight> recognize_hqq(const ModelFiles& model, const std::string& key) {
  const std::optional<std::string> prefix = stem_of(key, "W_q");
  if (!prefix || !model.has(*prefix + "packing")) return {};
  const int bits = bits_of(model, *prefix);
  const DType dtype = float_dtype(model, *prefix + "scale");
  const Extents shape = load_integers(model, *prefix + "shape");
  const std::int64_t count = element_count(shape);
  const std::int64_t scales = matrix_type(model, *prefix + "scale").shape[0];
  if (shape.size() != 2 || std::ssize(model.at(key).bytes) * 8 != count * bits || count == 0 ||
      count % scales != 0 || scales % shape[0] != 0) {
    fail("its codes and {} scales do not make whole groups in the rows of {}", scales, shape);
  }
  const Format format = with_float_zero_points(for_source(integer_format(bits), dtype));
  const IntegerGrid grid({format, shape, dtype}, count / scales);
  FoundWeight found{
      *prefix + "weight", grid.type(), {}, [&model, prefix, grid, groups = scales / shape[0]] {
        return read_parts(model, *prefix, grid, groups);
      }};
  for (const char* const name : kNames) {
    if (model.has(*prefix + name)) found.keys.push_back(*prefix + name);
  }
  return found;
}

}  // namespace qfuse::io
