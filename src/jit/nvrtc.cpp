#include "jit/nvrtc.hpp"

#include <nvrtc.h>

#include <algorithm>
#include <memory>

#include "codegen/headers.hpp"
#include "support/environment.hpp"
#include "support/files.hpp"
#include "support/shared_library.hpp"

namespace qfuse::jit {
namespace {

namespace fs = std::filesystem;

// Declares the member `name` as the library's nvrtc<name>.
#define QFUSE_NVRTC_ENTRY(name)                                          \
  decltype(&nvrtc##name) name = /* NOLINT(bugprone-macro-parentheses) */ \
      library.function<decltype(&nvrtc##name)>("nvrtc" #name)

fs::path find_nvrtc() {
  std::error_code ignored;
  if (const auto chosen = path_from_environment("QFUSE_NVRTC")) {
    if (!fs::is_regular_file(*chosen, ignored)) {
      fail("QFUSE_NVRTC is '{}'; it must name the file of libnvrtc.so", chosen->string());
    }
    return fs::absolute(*chosen);
  }
  if (fs::is_regular_file(QFUSE_BUILD_NVRTC, ignored)) return QFUSE_BUILD_NVRTC;
  const fs::path toolkit = path_from_environment("CUDA_HOME").value_or("/usr/local/cuda");
  for (const char* const name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
    for (const char* const folder : {"lib64", "lib"}) {
      if (fs::is_regular_file(toolkit / folder / name, ignored)) return toolkit / folder / name;
    }
  }
  fail(
      "NVRTC is neither where it was at build time nor under {}; set QFUSE_NVRTC to the file of "
      "libnvrtc.so",
      toolkit.string());
}

struct Nvrtc {
  Nvrtc() {
    Version(&major, &minor);
    // NVRTC opens this by name, and some builds do not look in their own folder.
    const fs::path builtins =
        nvrtc_path().parent_path() / fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
    if (fs::exists(builtins)) builtins_library.emplace(builtins);
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) fail("NVRTC failed: {}", GetErrorString(result));
  }

  SharedLibrary library{nvrtc_path()};
  std::optional<SharedLibrary> builtins_library;
  int major = 0;
  int minor = 0;
  QFUSE_NVRTC_ENTRY(Version);
  QFUSE_NVRTC_ENTRY(GetErrorString);
  QFUSE_NVRTC_ENTRY(GetNumSupportedArchs);
  QFUSE_NVRTC_ENTRY(GetSupportedArchs);
  QFUSE_NVRTC_ENTRY(CreateProgram);
  QFUSE_NVRTC_ENTRY(DestroyProgram);
  QFUSE_NVRTC_ENTRY(CompileProgram);
  QFUSE_NVRTC_ENTRY(GetProgramLogSize);
  QFUSE_NVRTC_ENTRY(GetProgramLog);
  QFUSE_NVRTC_ENTRY(GetPTXSize);
  QFUSE_NVRTC_ENTRY(GetPTX);
  QFUSE_NVRTC_ENTRY(GetCUBINSize);
  QFUSE_NVRTC_ENTRY(GetCUBIN);
};

const Nvrtc& nvrtc() {
  static const Nvrtc& loaded = *new Nvrtc;
  return loaded;
}

void check_target(std::string_view target) {
  int count = 0;
  nvrtc().check(nvrtc().GetNumSupportedArchs(&count));
  std::vector<int> supported(count);
  nvrtc().check(nvrtc().GetSupportedArchs(supported.data()));
  if (std::ranges::find(supported, std::stoi(std::string(target.substr(3)))) == supported.end()) {
    fail(
        "NVRTC {} at {} cannot compile for {}; sm_100 and sm_120 need 12.8, and sm_103 needs 12.9. "
        "Set QFUSE_NVRTC to a newer one",
        nvrtc_version(), nvrtc_path().string(), target);
  }
}

template <class GetSize, class Get>
std::string fetch(nvrtcProgram program, GetSize get_size, Get get) {
  std::size_t size = 0;
  nvrtc().check(get_size(program, &size));
  std::string bytes(size, '\0');
  nvrtc().check(get(program, bytes.data()));
  return bytes;
}

std::string without_terminator(std::string text) {
  if (text.ends_with('\0')) text.pop_back();
  return text;
}

}  // namespace

const fs::path& nvrtc_path() {
  static const fs::path& path = *new fs::path(find_nvrtc());
  return path;
}

bool has_nvrtc() {
  try {
    return !nvrtc_path().empty();
  } catch (const Error&) {
    return false;
  }
}

const std::string& nvrtc_identity() {
  static const std::string& identity = *new std::string([] {
    // The first page has the linker's hash of the whole library.
    const MappedFile library(nvrtc_path());
    const std::string_view bytes = as_text(library.bytes());
    return fmt::format("libnvrtc of {} bytes, {}", bytes.size(), digest(bytes.substr(0, 4096)));
  }());
  return identity;
}

std::string nvrtc_version() { return fmt::format("{}.{}", nvrtc().major, nvrtc().minor); }

std::vector<std::string> nvrtc_options(std::string_view target) {
  return {fmt::format("--gpu-architecture={}", target), "--std=c++17",
          "--device-as-default-execution-space"};
}

Compilation compile_with_nvrtc(const std::string& source, std::string_view target) {
  const Nvrtc& api = nvrtc();
  check_target(target);
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const codegen::Header& header : codegen::embedded_headers()) {
    names.push_back(header.name.data());
    texts.push_back(header.text.data());
  }
  nvrtcProgram program = nullptr;
  api.check(api.CreateProgram(&program, source.c_str(), "fusion.cu", static_cast<int>(names.size()),
                              texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(api.DestroyProgram)> owner(&program,
                                                                          api.DestroyProgram);

  const std::vector<std::string> options = nvrtc_options(target);
  std::vector<const char*> arguments{"--ptxas-options=-v"};
  for (const std::string& option : options) arguments.push_back(option.c_str());
  // NVRTC's own cache would start the driver, and hide the report of spills.
  if (std::pair(api.major, api.minor) >= std::pair(12, 9)) arguments.push_back("--no-cache");
  const nvrtcResult result =
      api.CompileProgram(program, static_cast<int>(arguments.size()), arguments.data());

  std::string log = without_terminator(fetch(program, api.GetProgramLogSize, api.GetProgramLog));
  if (result != NVRTC_SUCCESS) {
    throw Error(fmt::format("NVRTC {} could not compile a kernel for {} ({}):\n{}", nvrtc_version(),
                            target, api.GetErrorString(result), log));
  }
  return {without_terminator(fetch(program, api.GetPTXSize, api.GetPTX)),
          fetch(program, api.GetCUBINSize, api.GetCUBIN), std::move(log)};
}

}  // namespace qfuse::jit
