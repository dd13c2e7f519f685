// NVRTC's interface over the host compiler. The "cubin" is its capability, a length, and a
// shared object of that length.
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>

#include "codegen/headers.hpp"
#include "controls.hpp"
#include "support/files.hpp"
#include "testing/process.hpp"

namespace {

using qfuse::read_file;

using qfuse::emulator::controls;

std::vector<int> architectures() {
  std::vector all{80, 90, 100, 103};
  std::erase_if(all, [](int capability) { return capability > controls().newest_compiled; });
  return all;
}

struct Program {
  std::string source;
  std::map<std::string, std::string> headers;
  std::string log;
  std::string binary;
};

Program& program_of(nvrtcProgram handle) { return *reinterpret_cast<Program*>(handle); }

// The driver needs one signature for all kernels, and the size of their arguments.
std::string entry_point(const std::string& source) {
  const std::size_t end = source.rfind('(', source.find("const Arguments args)"));
  const std::size_t begin = source.rfind(' ', end) + 1;
  return fmt::format(R"(
namespace qfuse::device::{0}_parts {{
#pragma GCC visibility push(default)
extern "C" const int {0}_argument_bytes = sizeof(Arguments);
extern "C" void {0}_entry(const void* args) {{
  Arguments aligned;
  __builtin_memcpy(&aligned, args, sizeof(aligned));
  {0}(aligned);
}}
#pragma GCC visibility pop
}}
)",
                     source.substr(begin, end - begin));
}

bool compile(Program& program) {
  const qfuse::TemporaryFolder temporary;
  const std::filesystem::path& folder = temporary.path();
  for (const auto& [name, text] : program.headers) {
    create_directories((folder / "headers" / name).parent_path());
    std::ofstream(folder / "headers" / name) << text;
  }
  std::ofstream(folder / "fusion.cpp")
      << program.source << entry_point(qfuse::codegen::with_headers_inlined(program.source));
  const std::string tests = QFUSE_SOURCE_DIR "/tests/emulator";
  // Stacks go unchecked, because the sanitizer does not know the fibers'. It saves a third of the
  // time to leave out the libraries, which the process has, and math.h's special functions.
  const int status = qfuse::run_process({QFUSE_HOST_COMPILER,
                                         "-std=c++17",
                                         "-O0",
                                         "-fPIC",
                                         "-shared",
                                         "-nostdlib",
                                         "-D_GLIBCXX_BITS_SPECFUN_H",
                                         "-fvisibility=hidden",
                                         "-ffp-contract=off",
                                         "-fsanitize=address,alignment,bounds",
                                         "-fsanitize-undefined-trap-on-error",
                                         QFUSE_NO_STACK_CHECKS,
                                         "-I" + tests,
                                         "-I" + tests + "/twin",
                                         std::string("-I") + QFUSE_SOURCE_DIR + "/src/formats/host",
                                         "-I",
                                         folder / "headers",
                                         folder / "fusion.cpp",
                                         "-o",
                                         folder / "fusion.so"},
                                        {}, folder / "log");
  program.log = read_file(folder / "log");
  if (status != 0) return false;
  const std::string object = read_file(folder / "fusion.so");
  program.binary += fmt::format("{} {}", object.size(), object);
  return true;
}

nvrtcResult give(std::size_t value, std::size_t* out) {
  *out = value;
  return NVRTC_SUCCESS;
}

nvrtcResult give(const std::string& text, char* out) {
  std::ranges::copy(text, out);
  return NVRTC_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 0;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return "the host compiler failed"; }

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = architectures().size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* list) {
  std::ranges::copy(architectures(), list);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* handle, const char* source, const char* /*name*/,
                               int count, const char* const* texts, const char* const* names) {
  auto* const program = new Program{source, {}, {}, {}};
  for (int i = 0; i < count; ++i) program->headers[names[i]] = texts[i];
  *handle = reinterpret_cast<nvrtcProgram>(program);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* handle) {
  delete &program_of(*handle);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram handle, int count, const char* const* options) {
  constexpr std::string_view kTarget = "--gpu-architecture=sm_";
  Program& program = program_of(handle);
  for (const std::string option : std::span(options, count)) {
    if (option.starts_with(kTarget))
      program.binary = fmt::format("{} ", std::stoi(option.substr(kTarget.size())));
  }
  ++controls().compiles;
  return !controls().runs_kernels || compile(program) ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram handle, size_t* size) {
  return give(program_of(handle).log.size(), size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram handle, char* log) {
  return give(program_of(handle).log, log);
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram handle, size_t* size) {
  return give(program_of(handle).binary.size(), size);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram handle, char* cubin) {
  return give(program_of(handle).binary, cubin);
}
nvrtcResult nvrtcGetPTXSize(nvrtcProgram /*handle*/, size_t* size) { return give(0, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram /*handle*/, char* ptx) { return give("", ptx); }
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
