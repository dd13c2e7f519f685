// The tuning file, the tuner's choices, and caches that are filled ahead.
#include "codegen/codegen.hpp"
#include "jit/cubins.hpp"
#include "runtime/native_check.hpp"
#include "runtime/target.hpp"
#include "runtime/tuning_file.hpp"
#include "support/atomic_files.hpp"
#include "support/json.hpp"
#include "support/matmuls.hpp"
#include "support/shell.hpp"
#include "tune/contest.hpp"
#include "tune/presets.hpp"

TEST_SUITE_BEGIN("tuning");

namespace qfuse::test {
namespace {

// The entries of the first version, as if this build had made them.
std::string stored_entries() {
  return replaced(read_file(QFUSE_SOURCE_DIR "/tests/stored/tuning_v1.jsonl"), "SOURCE",
                  runtime::kernel_source_digest());
}

struct Tuned : Shell {
  Json kernels(const std::string& entries, Words words) {
    write_file(in, entries);
    environment = {"QFUSE_TUNING_FILE=" + in};
    words.insert(words.begin(),
                 {"dump", "--arch", "sm_103a", "--tuned-for", "NVIDIA B300", "--emit", "plan"});
    return parse_json(succeed(words))["kernels"];
  }

  bool is_tuned(const std::string& entries, const Words& words = {"matmul", "-m", "9"}) {
    return kernels(entries, words).back()["why"].get<std::string>().starts_with("tuned");
  }
};

TEST_CASE_FIXTURE(Tuned,
                  "entries apply to their GPU, kernel and size class, whatever the epilogue") {
  const std::string entries = stored_entries();
  CHECK_EQ(kernels(entries, {"matmul", "-m", "9", "--bias"})[0]["tile"]["stages"], 7);
  CHECK_EQ(kernels(entries, {"quantize", "-m", "8192"})[0]["tile"]["warps"], 8);
  const Json decoded_first = kernels(entries, {"matmul", "-m", "1000"});
  CHECK_EQ(decoded_first[0]["ops"][0], "dequantize");
  CHECK_EQ(decoded_first[1]["strategy"], "tcgen05");
  CHECK_FALSE(is_tuned(entries, {"matmul", "-m", "17"}));
  CHECK_FALSE(is_tuned(entries, {"matmul", "-m", "9", "--matmul-tile", "stages=2"}));
  CHECK_FALSE(is_tuned(entries, {"matmul", "-m", "1000", "--no-native"}));
  CHECK_FALSE(is_tuned(replaced(entries, "B300", "H100")));
  CHECK(is_tuned("\xEF\xBB\xBF" + replaced(entries, "\n", "\r\n\r\n")));
  CHECK_EQ(errors, "");
}

TEST_CASE_FIXTURE(Tuned,
                  "a stale or damaged entry is ignored with a message, and the others hold") {
  const std::string entries = stored_entries();
  const std::string stale = replaced(entries, runtime::kernel_source_digest(), "older");
  for (const auto& [changed, cause] :
       {std::pair(stale, "stale"),
        {replaced(entries, "\"stages\":7", "\"stages\":70"), "no mma tile"},
        {replaced(entries, "\"mma\"", "\"wgmma\""), "needs sm_90a"},
        {replaced(entries, "\"stages\":7", "\"stages\":\"7\""), "line 1"},
        {replaced(entries, "tuning\":1", "tuning\":2"), "version 2"},
        {entries.substr(0, 100), "not valid JSON"}}) {
    CHECK_FALSE(is_tuned(changed));
    CHECK_MESSAGE(has(errors, cause), errors);
  }
  CHECK(is_tuned(entries.substr(0, 100) + "\n" + entries + stale));
  CHECK(has(errors, "line 1"));
}

TEST_CASE("a later entry wins, also after a cut line, and a pair sums as its tuned matrix does") {
  const Problem problem{nf4(), DType::BF16, 4096, 4096};
  Fusion pair;
  const Value x = pair.input("x", DType::BF16, {"m", 4096});
  const Value gate = problem.multiply(pair, x, "gate");
  pair.output("y", gate * problem.multiply(pair, x, "up"));
  const auto tile = [&] {
    return kernel_of(compile(pair, {.arch = "sm_90a", .tuned_for = "GPU"}), 16)["tile"];
  };
  const Json usual = tile();
  const std::string kernel = "matmul of bf16[up to 16, 4096] by nf4<64, linear>[4096, 4096]";
  runtime::add_tuning("GPU", kernel, {{"mma", {{"split_k", 8}}}});
  CHECK_EQ(tile()["split_k"], 8);
  append_lines(runtime::writable_tuning_path(), "{\"qfuse_tun");
  runtime::add_tuning("GPU", kernel, {});
  CHECK_EQ(tile(), usual);
}

TEST_CASE("only a gain of over 5% replaces the default") {
  const auto chosen = [](double other_us, const char* rejection = "") {
    return tune::decide(
               {{{}, rejection, 0, {100, 99, 500}}, {{}, "wrong", 0, {1}}, {{}, "", 0, {other_us}}})
        .value()
        .chosen;
  };
  CHECK_EQ(chosen(95.1), 0);
  CHECK_EQ(chosen(94.9), 2);
  CHECK_EQ(chosen(200, "wrong"), 2);
  CHECK_FALSE(tune::decide({{{}, "wrong"}}));
}

// The values of one field among the candidates for a preset's last kernel.
std::set<std::string> tried(const char* preset, const char* arch, const char* field,
                            std::size_t back = 1) {
  std::vector<tune::Case> cases;
  tune::add_preset(cases, preset, {nf4()}, 148);
  const std::vector<tune::Job> jobs = tune::jobs_of(cases);
  std::set<std::string> values;
  for (const tune::Candidate& each :
       jobs.at(jobs.size() - back)
           .candidates({plan::architecture_named(arch), {}}, tune::Effort{}.candidates)) {
    const auto found = each.planned.tile.find(field);
    values.insert(each.planned.strategy +
                  (found == each.planned.tile.end() ? "" : fmt::format(" {}", found->second)));
  }
  return values;
}

TEST_CASE("the presets ask their questions") {
  using Values = std::set<std::string>;
  CHECK(tried("quantize-warps", "sm_103a", "warps") ==
        Values{"rowwise 1", "rowwise 2", "rowwise 4", "rowwise 8", "rowwise 16"});
  CHECK(tried("simt-or-mma", "sm_103a", "") == Values{"simt", "mma", "mma-large"});
  CHECK(tried("llama3-8b", "sm_103a", "mma_k").contains("tcgen05 16"));
  constexpr std::size_t kLastOfMxfp4 = 11;
  CHECK(tried("block-scaled", "sm_103a", "mma_k", kLastOfMxfp4) ==
        Values{"mma-large", "tcgen05 64", "tcgen05 96"});
  CHECK(tried("block-scaled", "sm_100a", "mma_k", kLastOfMxfp4) ==
        Values{"mma-large", "tcgen05 64"});
}

TEST_CASE_FIXTURE(Shell, "bad cases are refused before the GPU is asked for") {
  for (const auto& [words, cause] :
       {std::pair(Words{"tune"}, "FUSION, --case or --preset"),
        {{"tune", "--case", "a:8:64"}, "NAME:N:K:M1,M2"},
        {{"tune", "--case", "a:8:64:1,x"}, "'x' is not a size"},
        {{"tune", "--case", "a:8:40:1", "--format", "nvfp4"}, "multiple of 16"},
        {{"tune", "--preset", "none"}, "llama3-8b"},
        {{"cache", "fill", "matmul", "--arch", "sm_80", "-m", "9:2"}, "9 to 2"}}) {
    CHECK_NE(run(words), 0);
    CHECK_MESSAGE(has(errors, cause), errors);
  }
}

TEST_CASE("a filled cache has each kernel of the range, with and without the native instructions") {
  const Fusion f = Problem{mxfp4(), DType::F32, 8, 32}.fusion();
  const Program program = compile(f, {.arch = "sm_103a"});
  std::set<std::string> sources{runtime::native_check_source()};
  for (const bool native : {true, false}) {
    const plan::Planner planner(
        f.graph(), runtime::target_for({.arch = "sm_103a", .native_instructions = native}));
    for (int m = 3; m <= 17; ++m)
      sources.insert(codegen::sources_to_run(planner, {{"m", m}}).at(0));
  }
  CHECK_EQ(program.fill_cache({{"m", 3}}, {{"m", 17}}), sources.size());
  setenv("QFUSE_NO_COMPILE", "1", 1);  // NOLINT(concurrency-mt-unsafe)
  for (const std::string& source : sources)
    CHECK(jit::cubin_for(source, "sm_103a").starts_with("\177ELF"));
  CHECK_REFUSED(jit::cubin_for(*sources.begin(), "sm_100a"), "QFUSE_NO_COMPILE",
                "qfuse cache fill");
  unsetenv("QFUSE_NO_COMPILE");  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
