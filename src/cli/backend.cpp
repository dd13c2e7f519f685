#include "cli/backend.hpp"

#include <filesystem>

#include "qfuse/program.hpp"
#include "qfuse/reference.hpp"
#include "runtime/device.hpp"

namespace qfuse::cli {

Backend::Backend(const std::string& device) {
  if (device == "cpu") {
    description_ = "cpu";
  } else if (const std::optional<std::string> reason = why_no_gpu()) {
    if (device == "cuda") fail("--device cuda cannot be used: {}", *reason);
    description_ = fmt::format("cpu ({})", *reason);
  } else {
    const runtime::Device& gpu = runtime::Device::get();
    on_gpu_ = true;
    description_ = fmt::format("cuda ({}, {})", gpu.name(), gpu.architecture().name);
  }
}

HostTensors Backend::run(const Fusion& fusion, const HostTensors& inputs, const Sizes& sizes,
                         const CompileOptions& options) const {
  return on_gpu_ ? compile(fusion, options).run_from_host(inputs, sizes)
                 : evaluate(fusion, inputs, sizes);
}

void refuse_to_overwrite(const std::string& input, const std::string& output) {
  std::error_code absent;
  if (std::filesystem::equivalent(input, output, absent)) {
    fail("the output '{}' is also an input; choose another path", output);
  }
}

}  // namespace qfuse::cli
