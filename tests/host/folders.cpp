// `qfuse quantize` and `qfuse dequantize` of model folders.
#include <cmath>

#include "io/config_file.hpp"
#include "support/atomic_files.hpp"
#include "support/children.hpp"
#include "support/shell.hpp"

TEST_SUITE_BEGIN("folders");

namespace qfuse::test {
namespace {

namespace fs = std::filesystem;

struct Folders : Shell {
  Folders() {
    fs::create_directory(in = folder.path() / "in $(x)");
    out = folder.path() / "out";
  }

  void add(const std::string& name, const Extents& shape) {
    model[name] = random_tensor(DType::BF16, shape, model.size() + 1);
  }

  void save(std::string_view config = "{}") const {
    save_safetensors(fs::path(in) / "model.safetensors", model);
    write_file(fs::path(in) / "config.json", config);
  }

  // Tensors take turns between two shards.
  void save_sharded() const {
    std::array<HostTensors, 2> shards;
    Json index;
    int turn = 0;
    for (const auto& [name, tensor] : model) {
      index["weight_map"][name] = fmt::format("part-{}.safetensors", turn);
      shards.at(std::exchange(turn, 1 - turn))[name] = tensor;
    }
    for (const int i : {0, 1})
      save_safetensors(fmt::format("{}/part-{}.safetensors", in, i), shards.at(i));
    io::write_config(fs::path(in) / io::kIndexFile, index);
  }

  Checkpoint quantized(Words flags) {
    fs::remove_all(out);
    flags.insert(flags.begin(), {"quantize", in, "-o", out, "--format"});
    succeed(flags);
    return Checkpoint(out);
  }

  Json settings() const {
    return io::read_config(fs::path(out) / "config.json")["quantization_config"];
  }

  // Dequantizes the output, and compares it with the model.
  void check_round_trip(double bound) {
    const TemporaryFolder back;
    succeed({"dequantize", out, "-o", back.path()});
    const Checkpoint restored(back.path());
    CHECK_EQ(restored.tensors().size(), model.size());
    for (const auto& [name, tensor] : model)
      CHECK_LE(relative_rms_error(restored.tensor(name), tensor), bound);
  }

  HostTensors model;
};

TEST_CASE_FIXTURE(Folders, "a sharded folder keeps its shards, files and settings") {
  for (const char* const name :
       {"model.embed_tokens", "lm_head", "l.0.mlp.gate", "l.0.mlp.gate_proj", "l.1.up_proj"}) {
    add(fmt::format("{}.weight", name), {24, 128});
  }
  add("l.0.norm.weight", {128});
  save_sharded();
  const fs::path source = in;
  write_file(source / "config.json",
             "\xEF\xBB\xBF{\"limit\": [-Infinity, NaN],\r\n\"a\": \"\\\" NaN\"}");
  write_file(folder.path() / "blob", "tokens");
  fs::create_symlink("../blob", source / "tokenizer.json");
  write_file(source / "pytorch_model.bin", "stale");

  const Checkpoint result = quantized({"nf4", "--nested"});
  CHECK_EQ(result.weights().size(), 2);
  CHECK_SAME(result.tensor("lm_head.weight"), model["lm_head.weight"]);
  CHECK(has(printed, "pytorch_model.bin"));
  CHECK(has(printed, "size: 30976 bytes -> "));
  const fs::path target = out;
  CHECK_EQ(std::distance(fs::directory_iterator(target), {}), 5);
  CHECK_EQ(read_file(target / "tokenizer.json"), "tokens");
  CHECK_FALSE(is_symlink(target / "tokenizer.json"));
  const std::string config = read_file(target / "config.json");
  CHECK(has(config, " -Infinity,\n    NaN\n"));
  CHECK(has(config, R"("\" NaN")"));
  CHECK_EQ(settings()["bnb_4bit_use_double_quant"], true);
  CHECK_EQ(settings()["llm_int8_skip_modules"],
           Json({"l.0.mlp.gate$", "lm_head", "model.embed_tokens"}));
  check_round_trip(0.15);

  CHECK_EQ(quantized({"int4", "--include", "lm_head", "--exclude", "l.1,gate*"}).weights().size(),
           1);
  CHECK_EQ(settings()["ignore"],
           Json({"l.0.mlp.gate", "l.0.mlp.gate_proj", "l.1.up_proj", "model.embed_tokens"}));
}

TEST_CASE_FIXTURE(Folders, "the errors that are reported are the real ones, and progress adds up") {
  add("small.weight", {8, 64});
  add("large.weight", {1024, 1024});
  save();
  std::pair<std::uint64_t, std::uint64_t> last;
  ConvertOptions options{.device = "cpu"};
  options.progress = [&](std::uint64_t done, std::uint64_t total) { last = {done, total}; };
  const ConvertReport report = quantize_checkpoint(in, out, qint2(32), options);
  CHECK_EQ(last, std::pair(report.input_bytes, report.input_bytes));
  REQUIRE_EQ(report.errors.size(), 2);
  CHECK_GE(report.errors[0].second, report.errors[1].second);
  for (const auto& [name, error] : report.errors) {
    const double real =
        relative_rms_error(dequantize(Checkpoint(out).weight(name), DType::F32), model[name]);
    CHECK_LE(std::abs(error / real - 1), name == "small.weight" ? 1e-9 : 0.02);
  }
}

TEST_CASE_FIXTURE(Folders, "stacked experts are quantized along K, however they were stored") {
  add("a.experts.gate_up_proj", {3, 128, 192});
  add("a.experts.down_proj", {3, 192, 64});
  add("b.experts.gate_up_proj", {3, 192, 128});
  add("b.experts.down_proj", {3, 64, 192});
  add("b.experts.down_proj_bias", {3, 192});
  add("c.experts.up_proj", {3, 192, 128});
  add("conv1d.weight", {64, 1, 64});
  save(R"({"text_config": {"hidden_size": 192}})");
  const auto shape_of = [](const std::string& name) {
    return has(name, "down") ? Extents{192, 64} : Extents{has(name, "c.experts") ? 128 : 64, 192};
  };
  CHECK_EQ(quantized({"nf4"}).weights().at("b.experts.gate_up_proj").shape, Extents{3, 128, 192});
  check_round_trip(0.15);
  for (const char* const format : {"nvfp4", "mxfp8", "int4"}) {
    auto weights = quantized({format}).weights();
    CHECK_EQ(weights.extract("b.experts.down_proj").mapped().shape, Extents{3, 192, 64});
    CHECK_EQ(weights.size(), 3 * (3 + 2 + 1));
    CHECK(weights.contains("a.experts.2.up_proj.weight"));
    for (const auto& [name, type] : weights) CHECK_EQ(type.shape, shape_of(name));
    check_round_trip(0.15);
  }
  CHECK_EQ(settings()["config_groups"]["group_0"]["weights"]["group_size"], 64);
  CHECK_EQ(settings()["format"], "pack-quantized-with-qfuse-stacks");
}

TEST_CASE_FIXTURE(Folders, "layers that engines join share NVFP4's global scale") {
  for (const auto& [name, value] : {std::pair("q", 1.0F), {"k", 4.0F}, {"v", 2.0F}, {"o", 1.0F}}) {
    model[fmt::format("{}_proj.weight", name)] = filled(DType::BF16, {2, 16}, value);
  }
  save();
  const Checkpoint result = quantized({"nvfp4"});
  for (const auto& item : model) {
    CHECK_EQ(result.weight(item.first).parts.at("global_scale").to_floats()[0],
             item.first[0] == 'o' ? 2688 : 672);
  }
}

TEST_CASE_FIXTURE(Folders, "GPT-2's layers are transposed for bitsandbytes, and else refused") {
  add("h.0.attn.c_attn.weight", {64, 192});
  add("h.0.mlp.c_proj.weight", {256, 64});
  save();
  CHECK_EQ(quantized({"nf4"}).weights().at("h.0.mlp.c_proj.weight").shape, Extents{64, 256});
  check_round_trip(0.15);
  fs::remove_all(out);
  check_refusal({"quantize", in, "--format", "int4"}, 1, "'h.0.attn.c_attn.weight' is a Conv1D");

  model.erase("h.0.attn.c_attn.weight");
  save(R"({"model_type": "gpt_neo"})");
  CHECK_EQ(quantized({"int4"}).weights().at("h.0.mlp.c_proj.weight").shape, Extents{256, 64});
  fs::remove_all(out);
  add("h.0.mlp.c_proj.bias", {64});
  save();
  check_refusal({"quantize", in, "--format", "nf4"}, 1,
                "'h.0.mlp.c_proj.weight' is [256, 64] with a bias");
}

TEST_CASE_FIXTURE(Folders, "a refusal leaves nothing behind, and takes nothing away") {
  const Words nf4{"quantize", in, "--format", "nf4"};
  check_refusal(nf4, 1, "no .safetensors file");
  add("a.weight", {4, 64});
  save("{");
  check_refusal(nf4, 1, "config.json");
  save(R"({"quantization_config": {"quant_method": "fp8"}})");
  check_refusal(nf4, 1, "already quantized");
  check_refusal({"dequantize", in}, 1, "'fp8'");
  save();
  check_refusal({"dequantize", in}, 1, "no quantized weight");
  check_refusal({"quantize", in, "--format", "nf4", "--exclude", "b"}, 1, "'b' matches no tensor");
  check_refusal({"quantize", in, "--format", "nf4", "--exclude", "a"}, 1, "no weight to quantize");
  for (const std::string& taken : {in, folder.path().string()}) {
    CHECK_EQ(run({"quantize", in, "--format", "nf4", "-o", taken}), 1);
    CHECK_SAME(load_safetensors(in + "/model.safetensors"), model);
  }

  CHECK_REFUSED(quantize_checkpoint(in, std::string(300, 'x'), qfuse::nf4()), "too long");

  model["b.weight"] = floats(DType::F16, {4, 64}, {1, -INFINITY});
  save();
  for (const char* const format : {"nf4", "nvfp4", "mxfp4", "int2"}) {
    check_refusal({"quantize", in, "--format", format}, 1, "'b.weight': it holds NaN or Inf");
  }
  for (const auto& [shard, cause] : {std::pair("../x.safetensors", "in the folder itself"),
                                     {"/x.safetensors", "in the folder itself"},
                                     {"gone.safetensors", "gone.safetensors"},
                                     {"model.safetensors", "no shard has it"}}) {
    io::write_config(fs::path(in) / io::kIndexFile, {{"weight_map", {{"c", shard}}}});
    check_refusal(nf4, 1, cause);
  }
  for (const fs::path& entry : fs::directory_iterator(folder.path()))
    CHECK_NE(entry.extension(), ".partial");
}

TEST_CASE_FIXTURE(Folders, "a conversion that is killed or runs out of disk changes nothing") {
  for (const char* const name : {"a.weight", "b.weight", "c.weight"}) add(name, {256, 256});
  save_sharded();
  const fs::path shard = fs::path(in) / "part-0.safetensors";
  const fs::path earlier = folder.path() / "earlier.safetensors";
  write_file(earlier, "earlier");
  const auto all_files = [&] {
    std::map<fs::path, std::string> files;
    for (const fs::path& path : fs::recursive_directory_iterator(folder.path())) {
      // Only a file system without nameless files shows these.
      if (path.extension() != ".partial" || is_directory(path))
        files[path] = is_directory(path) ? "" : read_file(path);
    }
    return files;
  };
  const auto before = all_files();
  for (const std::pair<fs::path, fs::path>& paths :
       {std::pair<fs::path, fs::path>(in, out), {shard, earlier}}) {
    for (const bool kills : {false, true}) {
      const auto convert_onto_small_disk = [&] {
        limit_files_to(20'000, kills);
        return missing_from_refusal(
            [&] { quantize_checkpoint(paths.first, paths.second, nf4(), {.device = "cpu"}); },
            {"cannot write"});
      };
      CHECK_EQ(in_child(convert_onto_small_disk), kills ? -SIGXFSZ : 0);
      CHECK(all_files() == before);
    }
  }
}

TEST_CASE_FIXTURE(Folders,
                  "no link makes an output of the input, and a private output stays private") {
  add("a.weight", {4, 64});
  save();
  const fs::path input = fs::path(in) / "model.safetensors";
  const fs::path output = folder.path() / "output";
  for (const bool is_hard : {true, false}) {
    is_hard ? fs::create_hard_link(input, output) : fs::create_symlink(input, output);
    CHECK_REFUSED(quantize_checkpoint(input, output, nf4()), "is also an input");
    fs::remove(output);
  }
  write_file(output, "");
  fs::permissions(output, fs::perms(0600));
  quantize_checkpoint(input, output, nf4(), {.device = "cpu"});
  CHECK(fs::status(output).permissions() == fs::perms(0600));
}

TEST_CASE_FIXTURE(
    Folders, "a folder of links, with odd names, a byte-order mark and CRLF, is like a clean one") {
  const std::string odd = "*/ \"é\"\n../\\.weight";
  add(odd, {4, 64});
  add("b.weight", {4, 64});
  save_sharded();
  write_file(fs::path(in) / "config.json", "{\n\"a\": 1\n}");
  const HostTensors clean = quantized({"nvfp4"}).weight(odd).parts;
  const Json clean_settings = settings();
  CHECK(has(printed, "*/ \"é\"\\x0a../"));

  fs::rename(in, folder.path() / "blobs");
  fs::create_directory(in);
  for (const fs::path& blob : fs::directory_iterator(folder.path() / "blobs")) {
    fs::create_symlink("../blobs" / blob.filename(), in / blob.filename());
    if (blob.extension() == ".json")
      write_file(blob, "\xEF\xBB\xBF" + replaced(read_file(blob), "\n", "\r\n"));
  }
  fs::create_directory_symlink("..", fs::path(in) / "circle");
  CHECK_SAME(quantized({"nvfp4"}).weight(odd).parts, clean);
  CHECK_EQ(settings(), clean_settings);
  CHECK(has(printed, "links to folders: circle"));
  CHECK_EQ(std::distance(fs::directory_iterator(out), {}), 4);

  fs::remove_all(out);
  fs::create_symlink("../blobs/gone", fs::path(in) / "tokenizer.json");
  check_refusal({"quantize", in, "--format", "nf4"}, 1, "tokenizer.json");
}

TEST_CASE_FIXTURE(Folders, "an output inside the model's folder is not copied into the next") {
  add("a.weight", {4, 64});
  save(R"({"model_type": "bert"})");
  fs::create_directory(fs::path(in) / "2_Dense");
  write_file(fs::path(in) / "2_Dense" / "model.safetensors", "a module of the model");
  for (const char* const format : {"nf4", "fp4"}) {
    out = fs::path(in) / format;
    quantized({format});
  }
  CHECK_FALSE(fs::exists(fs::path(out) / "nf4"));
  CHECK(fs::exists(fs::path(out) / "2_Dense" / "model.safetensors"));
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
