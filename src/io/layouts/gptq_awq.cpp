// GPTQ and AWQ. Both store qweight, qzeros and scales, transposed. GPTQ packs its codes along K,
// and AWQ along N.
#include "io/layouts/integer_grid.hpp"

namespace qfuse::io {
namespace {

// The tensors of one layer.
struct Layer {
  Layer(const ModelFiles& files, std::string layer_prefix)
      : model(&files),
        prefix(std::move(layer_prefix)),
        words(matrix_type(files, prefix + "qweight").shape),
        groups(matrix_type(files, prefix + "scales").shape[0]),
        rows(matrix_type(files, prefix + "scales").shape[1]) {}

  WeightType type(std::int64_t bits, std::int64_t columns) const {
    const DType dtype = float_dtype(*model, prefix + "scales");
    const Format format = for_source(integer_format(bits), dtype);
    expect(*model, prefix + "qweight", {"I32"}, words);
    expect(*model, prefix + "qzeros", {"I32"}, {groups, device::ceil_div(rows * bits, 32)});
    return {format, {rows, columns}, dtype};
  }

  // Without a g_idx, only the settings can show that the last group is short.
  std::int64_t group_size(std::int64_t columns) const {
    const Json stated = model->quantization().value("group_size", Json());
    if (stated.is_number_integer() && stated > 0 && stated <= columns &&
        device::ceil_div(columns, stated.get<std::int64_t>()) == groups) {
      return stated;
    }
    if (columns % groups != 0) fail("its {} columns do not make {} equal groups", columns, groups);
    return columns / groups;
  }

  void add_scales(const IntegerGrid& grid, HostTensors& parts) const {
    const std::vector<float> scales =
        load_as(*model, prefix + "scales", grid.type().dtype, {groups, rows}).to_floats();
    grid.add(Part::Scales, parts, [&](auto row, auto group) { return scales[group * rows + row]; });
  }

  FoundWeight found(const IntegerGrid& grid, std::function<HostTensors()> read) const {
    FoundWeight weight{prefix + "weight", grid.type(), {}, std::move(read)};
    for (const char* const name : {"qweight", "qzeros", "scales", "g_idx"}) {
      if (model->has(prefix + name)) weight.keys.push_back(prefix + name);
    }
    return weight;
  }

  const ModelFiles* model;
  std::string prefix;
  Extents words;
  std::int64_t groups;
  std::int64_t rows;
};

std::optional<Layer> layer_at(const ModelFiles& model, const std::string& key) {
  const std::optional<std::string> prefix = stem_of(key, "qweight");
  if (!prefix || !model.has(*prefix + "qzeros") || !model.has(*prefix + "scales")) return {};
  return Layer(model, *prefix);
}

enum class StoredZeros {
  Plain,         // v2
  FieldLessOne,  // v1
  WordLessOnes,  // v1 from GPTQModel, where a zero of 0 borrows from the next field
};

StoredZeros stored_zeros(const Json& settings) {
  if (!settings.contains("bits")) {
    fail(
        "GPTQ's v1 and v2 differ only in their settings, so it needs its config.json or "
        "quantize_config.json beside it");
  }
  const std::string method = setting(settings, "quant_method", "gptq");
  const std::string version =
      setting(settings, "checkpoint_format", setting(settings, "format", "gptq").c_str());
  if (method != "gptq" || (version != "gptq" && version != "gptq_v2") ||
      settings.value("is_marlin_format", Json()) == true) {
    fail("its settings say {} in the format '{}'; for this shape qfuse reads gptq and gptq_v2",
         method, settings.value("is_marlin_format", Json()) == true ? "marlin" : version);
  }
  for (const char* const key : {"rotation", "adapter"}) {
    if (!settings.value(key, Json()).empty()) fail("it has a '{}', which qfuse cannot apply", key);
  }
  if (version == "gptq_v2") return StoredZeros::Plain;
  const bool by_gptqmodel =
      settings.value("meta", Json()).dump().find("gptqmodel") != std::string::npos;
  return by_gptqmodel ? StoredZeros::WordLessOnes : StoredZeros::FieldLessOne;
}

HostTensors read_gptq(const Layer& layer, const IntegerGrid& grid, StoredZeros stored) {
  const int bits = info(grid.type().format).bits;
  const int word_shift = bits == 4 ? 3 : 4;
  const Fields codes(layer.model->at(layer.prefix + "qweight").bytes, bits);
  HostTensors parts = grid.pack([&](std::int64_t row, std::int64_t column) {
    const std::int64_t word = (column >> word_shift) * layer.rows + row;
    return codes[word << word_shift | (column & ((1 << word_shift) - 1))];
  });
  layer.add_scales(grid, parts);

  const std::uint32_t mask = (1U << bits) - 1;
  HostTensor words = layer.model->file_of(layer.prefix + "qzeros").load(layer.prefix + "qzeros");
  if (stored == StoredZeros::WordLessOnes) {
    for (std::uint32_t& word : elements_of<std::uint32_t>(words.bytes())) word += ~0U / mask;
  }
  const Fields zeros(words.bytes(), bits);
  const std::uint32_t missing = stored == StoredZeros::FieldLessOne ? 1 : 0;
  grid.add(Part::ZeroPoints, parts, [&](std::int64_t row, std::int64_t group) {
    return (zeros[(group * words.shape()[1] << word_shift) + row] + missing) & mask;
  });
  return parts;
}

HostTensors read_awq(const Layer& layer, const IntegerGrid& grid) {
  // A word holds its even rows, and then its odd ones.
  const auto field = [&](std::int64_t row, std::int64_t line) {
    return line * layer.rows + (row & ~7) + ((row & 7) >> 1) + (row & 1) * 4;
  };
  const Fields codes(layer.model->at(layer.prefix + "qweight").bytes, 4);
  const Fields zeros(layer.model->at(layer.prefix + "qzeros").bytes, 4);
  HostTensors parts = grid.pack([&](auto row, auto column) { return codes[field(row, column)]; });
  layer.add_scales(grid, parts);
  grid.add(Part::ZeroPoints, parts, [&](auto row, auto group) { return zeros[field(row, group)]; });
  return parts;
}

}  // namespace

std::optional<FoundWeight> recognize_gptq(const ModelFiles& model, const std::string& key) {
  const std::optional<Layer> layer = layer_at(model, key);
  if (!layer || layer->words[1] != layer->rows) return {};
  const StoredZeros stored = stored_zeros(model.quantization());
  // Layers may differ in width, so the shapes are asked before the settings.
  const std::string order_key = layer->prefix + "g_idx";
  const std::vector<std::int64_t> groups =
      model.has(order_key) ? load_integers(model, order_key) : std::vector<std::int64_t>{};
  const std::int64_t bits =
      groups.empty() ? 32 * matrix_type(model, layer->prefix + "qzeros").shape[1] / layer->rows
                     : 32 * layer->words[0] / std::ssize(groups);
  WeightType type = layer->type(bits, 0);
  const std::int64_t columns = type.shape[1] = 32 * layer->words[0] / bits;
  if (groups.empty() && model.quantization().value("desc_act", Json()) == true &&
      model.quantization().value("static_groups", Json()) != true && layer->groups > 1) {
    fail("its settings have desc_act, but it has no g_idx");
  }
  const IntegerGrid grid = groups.empty() ? IntegerGrid(type, layer->group_size(columns))
                                          : IntegerGrid(type, groups, layer->groups);
  return layer->found(grid, [=] { return read_gptq(*layer, grid, stored); });
}

std::optional<FoundWeight> recognize_awq(const ModelFiles& model, const std::string& key) {
  const std::optional<Layer> layer = layer_at(model, key);
  if (!layer || layer->words[1] == layer->rows) return {};
  const Json& settings = model.quantization();
  const std::string method = setting(settings, "quant_method", "awq");
  const std::string version =
      setting(settings, "version", setting(settings, "format", "gemm").c_str());
  if (method != "awq" || version != "gemm" || 8 * layer->words[1] != layer->rows) {
    fail(
        "it is I32{} with {} columns of scales, as {} '{}'; qfuse reads GPTQ, and AWQ's 4-bit gemm",
        layer->words, layer->rows, method, version);
  }
  const IntegerGrid grid(layer->type(4, layer->words[0]), layer->group_size(layer->words[0]));
  return layer->found(grid, [=] { return read_awq(*layer, grid); });
}

}  // namespace qfuse::io
