// An input is a model in lines of text, so that its files stay valid when it is changed:
//   file NAME TEXT
//   note KEY VALUE
//   tensor NAME DTYPE SHAPE [CONTENT]    CONTENT is integers, or text after a colon
#include <fstream>
#include <sstream>

#include "fuzz/targets.hpp"
#include "io/layout.hpp"
#include "qfuse/qfuse.hpp"
#include "support/fail.hpp"

namespace qfuse::fuzz {
namespace {

namespace fs = std::filesystem;

std::string line_of(const std::string& name, const io::StoredTensor& tensor) {
  std::string line =
      fmt::format("tensor {} {} [{}]", name, tensor.type.dtype, fmt::join(tensor.type.shape, ","));
  const std::string_view text = as_text(tensor.bytes);
  const std::size_t width = tensor.type.dtype == "I64" ? 8 : tensor.type.dtype == "I32" ? 4 : 1;
  if (text.starts_with("{\"") || text.ends_with("bit_u8"))
    return fmt::format("{} :{}\n", line, text);
  for (std::size_t i = 0; tensor.type.shape.size() < 2 && i < std::min(text.size(), 256 * width);
       i += width) {
    std::uint64_t number = 0;
    text.copy(reinterpret_cast<char*>(&number), width, i);
    line += fmt::format(" {}", number);
  }
  return line + "\n";
}

// The settings and the first weight of a model.
std::string seed_of(const fs::path& path) {
  const io::ModelFiles model(path);
  Json config{{"model_type", "llama"}, {io::kQuantizationKey, model.quantization()}};
  for (const char* const long_list : {"ignore", "llm_int8_skip_modules"})
    config[io::kQuantizationKey].erase(long_list);
  std::string seed = fmt::format("file config.json {}\n", config.dump());
  const io::Inventory inventory = take_inventory(model);
  for (const std::string& key : inventory.weights.begin()->second.keys)
    seed += line_of(key, model.at(key));
  return seed;
}

Seeds seeds() {
  Seeds all{
      R"(file config.json {"model_type":"gpt2","hidden_size":64,"vocab_size":8,"limit":-Infinity}
file model.safetensors.index.json {"weight_map":{"h.0.c_fc.weight":"model.safetensors"}}
tensor h.0.c_fc.weight F16 [32,64]
tensor h.0.c_fc.bias F32 [64]
)",
      R"(file config.json {"text_config":{"hidden_size":64}}
tensor l.0.q_proj.weight BF16 [4,64]
tensor l.0.k_proj.weight BF16 [2,64]
tensor l.0.experts.gate_up_proj BF16 [2,64,64]
tensor l.0.experts.down_proj BF16 [2,64,32]
)",
      R"(note qfuse.experts.experts.up_proj 1
note qfuse.transposed.experts.up_proj true
note qfuse.dtype.experts.0.up_proj.weight f16
tensor experts.0.up_proj.weight_packed U8 [4,32]
tensor experts.0.up_proj.weight_scale F8_E4M3 [4,4]
tensor experts.0.up_proj.weight_global_scale F32 [1]
)",
      seed_of(QFUSE_SOURCE_DIR "/tests/stored/state_dict_v1.safetensors")};
  for (const fs::path& path :
       fs::directory_iterator(QFUSE_SOURCE_DIR "/tests/golden/checkpoints")) {
    if (is_directory(path)) all.push_back(seed_of(path));
  }
  std::ranges::sort(all);
  return all;
}

std::string bytes_for(io::StoredType& type, std::istringstream& content) {
  std::string bytes;
  if ((content >> std::ws).peek() == ':') {
    std::getline(content.ignore(), bytes);
    type = {"U8", {std::ssize(bytes)}};
    return bytes;
  }
  constexpr std::size_t kMostBytes = 1 << 16;
  if (bytes_of(type) > kMostBytes) fail("the tensor is too large to fuzz");
  const std::size_t width = type.dtype == "I64" ? 8 : type.dtype == "I32" ? 4 : 1;
  for (std::int64_t number = 0; content >> number;)
    bytes.append(reinterpret_cast<char*>(&number), width);
  bytes.resize(bytes_of(type), '\x3C');
  return bytes;
}

void write_model(std::string_view input, const fs::path& folder) {
  io::SafetensorsWriter::Contents contents;
  io::Metadata notes;
  std::map<std::string, std::string> data;
  std::istringstream lines{std::string(input)};
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string kind;
    std::string name;
    words >> kind >> name;
    if (kind == "note") words >> notes[name];
    if (kind == "file" && name.find('/') == std::string::npos)
      std::ofstream(folder / name) << words.rdbuf();
    if (kind != "tensor") continue;
    io::StoredType& type = contents.emplace_back(name, io::StoredType{}).second;
    std::string shape;
    words >> type.dtype >> shape;
    type.shape = sizes_member({{"shape", parse_json(shape)}}, "shape");
    data[name] = bytes_for(type, words);
  }
  io::SafetensorsWriter file(folder / "model.safetensors", contents, notes);
  for (const auto& [name, bytes] : data) file.write(name, std::as_bytes(std::span(bytes)));
  file.commit();
}

void read(std::string_view input, const fs::path& folder) {
  create_directory(folder / "in");
  write_model(input, folder / "in");
  const Checkpoint model(folder / "in");
  const ConvertOptions options{.device = "cpu", .fit_block = true};
  for (const auto& [name, type] : model.weights()) {
    require(dequantize(model.weight(name)).shape() == type.shape, "a weight has its stated shape");
  }
  if (model.weights().empty()) {
    const std::array formats{nested(nf4()), nvfp4(), qint4()};
    quantize_checkpoint(folder / "in", folder / "out", formats.at(input.size() % formats.size()),
                        options);
  }
  dequantize_checkpoint(folder / (model.weights().empty() ? "out" : "in"), folder / "floats",
                        options);
  require(Checkpoint(folder / "floats").weights().empty(), "a dequantized model has only floats");
}

}  // namespace

const Target kCheckpoint{"checkpoint", seeds, read};

}  // namespace qfuse::fuzz
