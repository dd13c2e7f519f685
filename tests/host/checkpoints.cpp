// Other tools' checkpoints, as their own libraries packed them.
#include "formats/dtypes.hpp"
#include "io/config_file.hpp"
#include "io/safetensors_file.hpp"
#include "support/shell.hpp"

TEST_SUITE_BEGIN("checkpoints");

namespace qfuse::test {
namespace {

namespace fs = std::filesystem;

fs::path packed_by(const std::string& library) {
  return fs::path(QFUSE_SOURCE_DIR "/tests/golden/checkpoints") / library;
}

// A library's model, to be changed and opened.
struct Altered {
  explicit Altered(const std::string& library)
      : source(packed_by(library) / "model.safetensors"), tensors(source.tensors()) {
    settings = io::read_config(packed_by(library) / "config.json")
                   .value("quantization_config", Json::object());
  }

  void set(const std::string& key, const HostTensor& tensor) {
    tensors[key] = {io::stored_type(tensor.dtype(), tensor.shape()), (kept[key] = tensor).bytes()};
  }

  Checkpoint open() const {
    io::SafetensorsWriter::Contents contents;
    for (const auto& [key, tensor] : tensors) contents.emplace_back(key, tensor.type);
    io::SafetensorsWriter file(folder.path() / "model.safetensors", contents, {});
    for (const auto& [key, tensor] : tensors) file.write(key, tensor.bytes);
    file.commit();
    io::write_config(folder.path() / "config.json", {{"quantization_config", settings}});
    return Checkpoint(folder.path());
  }

  io::SafetensorsReader source;
  std::map<std::string, io::StoredTensor> tensors;
  HostTensors kept;
  Json settings;
  TemporaryFolder folder;
};

HostTensor words(const Extents& shape, std::uint32_t word) {
  const std::vector values(element_count(shape), word);
  return {DType::I32, shape, std::as_bytes(std::span(values))};
}

TEST_CASE("dequantize gives each library's own values, to the bit") {
  for (const std::string library :
       {"autoawq", "autobitlinear", "autogptq", "bitlinear", "compressed_tensors", "gpt_oss",
        "gpt_oss_original", "gptqmodel_gptq", "gptqmodel_gptq_v2"}) {
    INFO(library);
    Shell shell;
    const HostTensors expected = load_safetensors(packed_by(library + ".safetensors"));
    const fs::path folder = shell.folder.path() / "floats";
    shell.succeed({"dequantize", packed_by(library), "-o", folder});
    CHECK_SAME(load_safetensors(folder / "model.safetensors"), expected);
    CHECK_FALSE(io::read_config(folder / "config.json").contains("quantization_config"));
    CHECK_FALSE(exists(folder / "quantize_config.json"));
    shell.succeed({"dequantize", packed_by(library) / "model.safetensors", "-o", shell.out});
    CHECK_SAME(load_safetensors(shell.out), expected);
  }
}

// HQQ rounds code - zero to 16 bits, and ModelOpt multiplies where qfuse divides. bitsandbytes
// gives FP4's -0 as +0 on a CPU.
TEST_CASE("the other libraries' values are met to their last rounding") {
  for (const auto& [library, bound] :
       {std::pair("hqq", 0x1p-10), {"modelopt", 0x1p-22}, {"bitsandbytes", 0}}) {
    const Checkpoint checkpoint(packed_by(library));
    CHECK(checkpoint.tensors().empty());
    for (const auto& [name, tensor] : load_safetensors(packed_by(library) += ".safetensors")) {
      const std::vector<float> wanted = tensor.to_floats();
      const std::vector<float> found =
          dequantize(checkpoint.weight(name), tensor.dtype()).to_floats();
      const auto is_near = [limit = bound](float a, float b) {
        return std::abs(a - b) <= limit * std::abs(b);
      };
      CHECK(std::ranges::equal(found, wanted, is_near));
    }
  }
}

TEST_CASE("each tool's zero points mean what that tool means") {
  const auto values = [](Altered& model, const Extents& codes, std::uint32_t code,
                         std::uint32_t zeros) {
    model.tensors.clear();
    model.set("qweight", words(codes, code));
    model.set("qzeros", words({1, 1}, zeros));
    model.set("scales", filled(DType::F16, {1, 8}, 1));
    return dequantize(slice(model.open().weight("weight"), Axis::N, 0, 2)).to_floats();
  };
  const auto rows = [](float first, float second) {
    std::vector expected(32, first);
    expected.resize(64, second);
    return expected;
  };
  Altered awq("autoawq");
  CHECK_EQ(values(awq, {32, 1}, 0x55555555, 0x33333330), rows(5, 2));
  Altered gptq("gptqmodel_gptq_v2");
  CHECK_EQ(values(gptq, {4, 8}, 0x88888888, 0x88888888), rows(0, 0));
  gptq.settings["checkpoint_format"] = "gptq";
  CHECK_EQ(values(gptq, {4, 8}, 0x88888888, 0x77777777), rows(0, 0));
  CHECK_EQ(values(gptq, {4, 8}, 0x88888888, 0x7777776F), rows(8, 0));
  gptq.settings.erase("meta");
  CHECK_EQ(values(gptq, {4, 8}, 0x88888888, 0x7777777F), rows(8, 0));
}

TEST_CASE("compressed-tensors' g_idx reorders columns as GPTQ's does") {
  Altered model("compressed_tensors");
  const Weight plain = model.open().weight("W4A16.weight");
  std::vector<std::int32_t> groups(256);
  for (int i = 0; i < 256; ++i) groups[i] = i % 2;
  model.set("W4A16.weight_g_idx", ints(groups));
  const std::vector<float> found =
      dequantize(model.open().weight("W4A16.weight"), DType::F32).to_floats();
  const std::vector<float> scales = plain.parts.at("scales").to_floats();
  std::vector<float> expected = dequantize(plain, DType::F32).to_floats();
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] = expected[i] / scales[i / 128] * scales[i / 256 * 2 + i % 2];
  }
  CHECK_EQ(found, expected);
}

TEST_CASE("a variant that qfuse does not know is refused by name") {
  const auto with_setting = [](const char* library, const char* key, const Json& value) {
    Altered model(library);
    model.settings[key] = value;
    model.open();
  };
  CHECK_REFUSED(with_setting("gptqmodel_gptq", "checkpoint_format", "gptq_p"), "gptq_p");
  CHECK_REFUSED(with_setting("gptqmodel_gptq", "rotation", "hadamard"), "rotation");
  CHECK_REFUSED(with_setting("autogptq", "comment", ""), "quantize_config.json");
  CHECK_REFUSED(with_setting("autoawq", "version", "GEMV"), "gemv");
  CHECK_REFUSED(with_setting("autoawq", "quant_method", "aqlm"), "aqlm");
  CHECK_REFUSED(with_setting("bitlinear", "linear_class", "other"), "linear_class");
  CHECK_REFUSED(with_setting("bitlinear", "quant_method", Json()), "multiplies or divides");
  CHECK_REFUSED(with_setting("compressed_tensors", "transform_config", {{"u", 1}}), "transform");

  const auto with_tensor = [](const char* library, const char* key, const HostTensor& tensor) {
    Altered model(library);
    model.set(key, tensor);
    model.open();
  };
  CHECK_REFUSED(with_tensor("gptqmodel_gptq", "a.qweight", words({12, 32}, 0)), "3-bit");
  CHECK_REFUSED(with_tensor("gptqmodel_gptq", "a.g_idx", words({128}, 2)), "g_idx");
  CHECK_REFUSED(with_tensor("autoawq", "a.qzeros", words({3, 4}, 0)), "a.qzeros");
  CHECK_REFUSED(with_tensor("hqq", "a.axis", ints({0})), "axis");
  CHECK_REFUSED(with_tensor("hqq", "a.quant_zero", ints({1})), "quant_zero");
  CHECK_REFUSED(with_tensor("hqq", "a.scale", filled(DType::F16, {512, 1}, 1)), "groups of 8");
  CHECK_REFUSED(with_tensor("compressed_tensors", "W4A16.weight_shape", ints({20, 128})), "8-bit");
  CHECK_REFUSED(with_tensor("modelopt", "a.pre_quant_scale", ints({1})), "pre_quant_scale");
  CHECK_REFUSED(with_tensor("modelopt", "b.weight_scale_inv", ints({1})), "b.weight_scale_inv");
  CHECK_REFUSED(with_tensor("bitsandbytes", "b.SCB", ints({1})), "b.SCB");
}

TEST_CASE("a saved layer of qfuse.torch opens as it did") {
  const Checkpoint saved(QFUSE_SOURCE_DIR "/tests/stored/state_dict_v1.safetensors");
  CHECK_EQ(saved.weights().size(), 3);
  for (const auto& [name, type] : saved.weights()) {
    CHECK_SAME(dequantize(saved.weight(name)), saved.tensor("expected." + name));
    CHECK(WeightType::from_json(type.to_json()) == type);
  }
  CHECK_REFUSED(WeightType::from_json(R"({"qfuse_weight": 2})"), "version 2");
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
