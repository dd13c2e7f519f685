// Input past a stated limit, with 1 GB of memory and a second of a core's time.
#include "io/config_file.hpp"
#include "support/atomic_files.hpp"
#include "support/shell.hpp"

TEST_SUITE_BEGIN("limits");

namespace qfuse::test {
namespace {

namespace fs = std::filesystem;

std::string times(std::size_t count, std::string_view text) {
  std::string all;
  for (std::size_t i = 0; i < count; ++i) all += text;
  return all;
}

struct Limited : Shell {
  Limited() {
#ifndef __SANITIZE_ADDRESS__  // which reserves terabytes
    environment = {"prlimit", "--as=1000000000", "--cpu=1", "--"};
#endif
  }

  void check_message(const Words& words, int status, std::string_view cause) {
    CHECK_EQ(run(words), status);
    INFO(errors.substr(0, 400));
    CHECK(has(errors, cause));
    CHECK_LT(errors.size(), 1000);
  }

  void check_fusion(std::string_view nodes, std::string_view cause) {
    write_file(in, fmt::format(R"({{"qfuse_fusion":1,"outputs":[],"nodes":[{}]}})", nodes));
    check_message({"dump", in, "--emit", "ir"}, 1, cause);
  }

  static void make_huge(const fs::path& path, std::string_view start = "") {
    write_file(path, start);
    fs::resize_file(path, std::uintmax_t{8} << 30);
  }
};

std::string input(std::string_view shape, std::size_t number = 0) {
  return fmt::format(R"({{"id":"{0}","op":"input","name":"{0}","dtype":"f32","shape":[{1}]}})",
                     number, shape);
}

// An input, and ops that each take the one before.
std::string chain(std::size_t count, std::string_view op) {
  std::string nodes = input("4");
  for (std::size_t i = 0; i < count; ++i)
    nodes += fmt::format(R"(,{{"id":"{}","args":["{}"],"op":{}}})", i + 1, i, op);
  return nodes;
}

TEST_CASE_FIXTURE(Limited, "a fusion file") {
  check_fusion(chain(100'000, R"("abs")"), "at most 10000 ops");
  check_fusion(chain(9'000, R"("slice","begin":0,"end":4)"), "at most 32 slices");
  check_fusion(times(5'000'000, "[],") + "0", "more than 1000000 values");
  check_fusion(times(8'000'000, "["), "nested more than 32");
  check_fusion(input(times(900'000, "1,") + "1"), "allowed: up to 8");
  check_fusion(input("1048576,1048577"), "2^40");
  check_fusion(input("4294967296,4294967296"), "2^40");
  check_fusion(input('"' + times(8'000'000, "m") + '"'), "allowed: up to 256");
  std::string inputs = input("1");
  for (std::size_t i = 1; i < 5000; ++i) inputs += "," + input("1", i);
  check_fusion(inputs, "at most 200 input");
  make_huge(in);
  check_message({"dump", in}, 1, "the limit is 16777216");
}

TEST_CASE_FIXTURE(Limited, "a safetensors header") {
  const auto begin_with = [](std::uint64_t length) {
    return std::string(as_text(std::as_bytes(std::span(&length, 1))));
  };
  write_file(in, begin_with(100'000'001));
  fs::resize_file(in, 200'000'000);
  check_message({"info", in}, 1, "the limit is 100000000");
  const auto check_header = [&](const std::string& header, std::string_view cause) {
    write_file(in, begin_with(header.size()) + header);
    check_message({"info", in}, 1, cause);
  };
  check_header(R"({"t":{"shape":[)" + times(5'000'000, "1,"), "more than 1000000 values");
  check_header(times(9'000'000, "["), "nested more than 32");
}

TEST_CASE_FIXTURE(Limited, "the JSON files of a model") {
  fs::create_directory(in);
  for (const fs::path& path : {in / fs::path(io::kConfigFile), in / fs::path(io::kIndexFile)}) {
    make_huge(path);
    check_message({"info", in}, 1, "the limit is 100000000");
    write_file(path, "[" + times(3'000'000, "NaN,"));
    check_message({"info", in}, 1, "more than 1000000 values");
    write_file(path, "{" + times(1'000'000, R"("a":1,)"));
    check_message({"info", in}, 1, "more than 1000000 values");  // before any key is looked at
    fs::remove(path);
  }
}

TEST_CASE_FIXTURE(Limited, "a tuning file, which is only ignored") {
  environment.insert(environment.begin(), "QFUSE_TUNING_FILE=" + in);
  const Words plan{"dump", "matmul", "--arch", "sm_90a", "--tuned-for", "H100", "--emit", "plan"};
  make_huge(in);
  check_message(plan, 0, "the limit is 67108864");
  write_file(in, times(20'000'000, "x\n"));
  check_message(plan, 0, "is not a tuning file");
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
