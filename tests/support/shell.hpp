// Runs the `qfuse` program as a user does.
#pragma once

#include "support/checks.hpp"
#include "support/files.hpp"
#include "testing/process.hpp"

namespace qfuse::test {

using Words = std::vector<std::string>;

inline bool has(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

struct Shell {
  int run(Words words) {
    words.insert(words.begin(), std::filesystem::read_symlink("/proc/self/exe").parent_path() /
                                    (is_emulated() ? "qfuse-emulated" : "qfuse"));
    words.insert(words.begin(), environment.begin(), environment.end());
    words.insert(words.begin(), "env");
    const int status = run_process(words, folder.path() / "stdout", folder.path() / "stderr");
    printed = read_file(folder.path() / "stdout");
    errors = read_file(folder.path() / "stderr");
    return status;
  }

  const std::string& succeed(const Words& words) {
    const int status = run(words);
    INFO(printed, errors);
    REQUIRE_EQ(status, 0);
    return printed;
  }

  // Adds the input and output files to a command.
  HostTensors convert(Words words, const HostTensors& tensors) {
    save_safetensors(in, tensors);
    if (words[0] == "run") words.emplace_back("--inputs");
    words.insert(words.end(), {in, "-o", out});
    CHECK(succeed(words).starts_with("device: "));
    return load_safetensors(out);
  }

  void check_refusal(Words words, int status, std::string_view cause) {
    words.insert(words.end(), {"-o", out});
    CHECK_EQ(run(words), status);
    INFO(errors);
    CHECK(has(errors, cause));
    CHECK_EQ(errors.find('\n'), errors.size() - 1);
    CHECK_FALSE(std::filesystem::exists(out));
  }

  Words environment;  // each is NAME=VALUE
  TemporaryFolder folder;
  std::string in = folder.path() / "in $(x).safetensors";
  std::string out = folder.path() / "out.safetensors";
  std::string printed;
  std::string errors;
};

}  // namespace qfuse::test
