// `qfuse tune` and `qfuse cache fill`, and the runs that follow them.
#include <sstream>

#include "codegen/codegen.hpp"
#include "jit/cubins.hpp"
#include "jit/disk_cache.hpp"
#include "jit/nvrtc.hpp"
#include "runtime/device.hpp"
#include "runtime/target.hpp"
#include "runtime/tuning_file.hpp"
#include "support/atomic_files.hpp"
#include "support/json.hpp"
#include "support/matmuls.hpp"
#include "support/shell.hpp"
#include "tune/presets.hpp"

TEST_SUITE_BEGIN("tune");

namespace qfuse::test {
namespace {

namespace fs = std::filesystem;

struct Tuning : Shell {
  // Gives the JSON lines.
  std::vector<Json> tune(Words words, int candidates) {
    const fs::path jsonl = folder.path() / "tune.jsonl";
    words.insert(words.begin(),
                 {"tune", "--jsonl", jsonl, "--candidates", std::to_string(candidates)});
    if (is_emulated()) words.insert(words.end(), {"--warm-ups", "1"});
    succeed(words);
    std::vector<Json> lines;
    std::istringstream text(read_file(jsonl));
    for (std::string line; std::getline(text, line);) lines.push_back(parse_json(line));
    return lines;
  }
};

// Puts a spoiled kernel into the cache, in a candidate's place.
void sabotage(const tune::Job& job, std::size_t candidate, std::string_view sound,
              std::string_view spoiled) {
  plan::Target target = runtime::target_for({});
  target.tuning =
      target.tuning.with(job.kernel, job.candidates(target, candidate + 1).at(candidate).request);
  const std::string source =
      codegen::sources_to_run({job.trial().fusion.graph(), target}, {{"m", job.rows}}).at(0);
  const std::string changed =
      std::string(source).replace(source.find(sound), sound.size(), spoiled);
  jit::DiskCache::of_user().write(jit::cache_key(source, target.arch.name),
                                  jit::compile_with_nvrtc(changed, target.arch.name).cubin);
}

TEST_CASE_FIXTURE(Tuning, "wrong and faulting candidates are rejected, and the winner is used") {
  std::vector<tune::Case> cases;
  tune::add_cases(cases, {"layer", 20, 256, {3}}, {nf4()});
  const tune::Job job = tune::jobs_of(cases).at(0);
  // The default is wrong in one element, so that another must win.
  sabotage(job, 0, "sums[0] *", "(i == 47 ? 1e3F : sums[0]) *");
  sabotage(job, 1, " + i, results", " + i + (1ULL << 44), results");

  const Json line = tune({"--case", "layer:20:256:3"}, 3).at(0);
  const Json& candidates = line["candidates"];
  CHECK(has(candidates[0].value("rejected", ""), "wrong result"));
  CHECK(has(candidates[1].value("rejected", ""),
            is_emulated() ? "ended" : "CUDA_ERROR_ILLEGAL_ADDRESS"));
  CHECK_EQ(candidates[2]["samples_us"].size(), 7);
  CHECK_LE(candidates[2]["p10_us"], candidates[2]["median_us"]);
  CHECK_EQ(line["decision"]["chosen"], 2);
  CHECK_EQ(line["gpu"], runtime::Device::get().name());
  CHECK_EQ(line["nvrtc"], jit::nvrtc_version());
  CHECK(has(printed, "[1/1] layer, M = 3"));

  const Problem problem{nf4(), DType::BF16, 20, 256};
  const Json kernel = kernel_of(compile(problem.fusion()), 4);
  CHECK(kernel["why"].get<std::string>().starts_with("tuned"));
  CHECK_EQ(kernel["strategy"], candidates[2]["strategy"]);
  CHECK_EQ(kernel["tile"]["n"], candidates[2]["tile"]["n"]);
  problem.check({4});
}

TEST_CASE_FIXTURE(Tuning, "a fusion is tuned kernel by kernel, on the GPU that is required") {
  Fusion f;
  const Value rows =
      gather(f.input("x", DType::BF16, {9, 128}), f.input("order", DType::I32, {"m"}));
  const Value offsets = f.input("ends", DType::I32, {2});
  const Quantized x = grouped_block_quantize(silu(rows), mxfp4(), offsets,
                                             {.convention = OffsetConvention::PyTorch});
  const auto product = [&](const char* name) {
    return grouped_matmul(x, f.input(name, nested(nf4()), {2, 8, 128}), offsets);
  };
  f.output("y", product("gate") * product("up"));
  write_file(in, f.to_json());

  CHECK_EQ(run({"tune", in, "--require-gpu", "A10"}), 1);
  CHECK(has(errors, "'A10' is required"));
  const std::vector<Json> lines =
      tune({in, "-m", "4", "--rounds", "2", "--require-gpu", runtime::Device::get().name()},
           is_emulated() ? 1 : 12);
  REQUIRE_EQ(lines.size(), 3);
  CHECK(has(lines[0]["kernel"], "gather silu grouped_block_quantize"));
  CHECK(has(lines[2]["kernel"], "by two nf4"));
  CHECK_FALSE(has(printed, "rejected"));
}

TEST_CASE("one program switches to the kernels that a tuned size needs") {
  const Problem problem{qint4(), DType::BF16, 24, 128};
  runtime::add_tuning(runtime::Device::get().name(),
                      "matmul of bf16[up to 8, 128] by int4<128, linear, bf16 scales>[24, 128]",
                      {{"dequantize"}});
  const Program program = compile(problem.fusion());
  const std::size_t bytes = program.workspace_bytes({{"m", 99}});
  const DeviceTensor workspace(DType::U8, {static_cast<std::int64_t>(bytes)});
  for (const int m : {2, 8, 3}) {
    const HostTensors inputs = problem.inputs(m);
    CHECK_EQ(kernel_count(program, {{"m", m}}), m == 8 ? 2 : 1);
    check_close(run_guarded(program, inputs, {{"m", m}}, 0xFF, {workspace.data(), bytes}).at("y"),
                evaluate(problem.fusion(), inputs).at("y"));
  }
}

TEST_CASE_FIXTURE(Shell, "a cache that was filled ahead serves a machine without NVRTC") {
  const fs::path filled = folder.path() / "filled";
  const fs::path moved = folder.path() / "moved";
  environment = {"QFUSE_CACHE_DIR=" + filled.string()};
  const std::string arch(runtime::Device::get().architecture().name);
  succeed({"cache", "fill", "matmul", "--arch", arch, "-n", "16", "-k", "64", "-m", "2:7",
           "--sm-count", std::to_string(runtime::Device::get().architecture().sm_count)});
  fs::rename(filled, moved);
  fs::permissions(moved, fs::perms::owner_write, fs::perm_options::remove);

  environment = {"QFUSE_CACHE_DIR=" + moved.string(), "QFUSE_NO_COMPILE=1", "QFUSE_NVRTC=/nowhere"};
  HostTensors inputs{{"weight", random_tensor(DType::BF16, {16, 64}, 1)}};
  for (const int m : {2, 7}) {
    inputs["x"] = random_tensor(DType::BF16, {m, 64}, 2);
    const HostTensor expected = convert({"run", "matmul", "--device", "cpu"}, inputs).at("y");
    check_close(convert({"run", "matmul", "--device", "cuda"}, inputs).at("y"), expected);
  }
  CHECK_FALSE(has(errors, "qfuse:"));
  fs::remove(out);
  check_refusal({"run", "matmul", "--format", "fp4", "--inputs", in}, 1, "QFUSE_NO_COMPILE");
  fs::permissions(moved, fs::perms::owner_write, fs::perm_options::add);
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
