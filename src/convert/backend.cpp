#include "convert/backend.hpp"

#include "qfuse/program.hpp"
#include "qfuse/reference.hpp"
#include "runtime/device.hpp"
#include "support/fail.hpp"

namespace qfuse::convert {

Backend::Backend(const std::string& device) {
  if (device == "cpu") {
    description_ = "cpu";
  } else if (!device.empty() && device != "cuda") {
    fail("unknown device '{}'; allowed: cuda, cpu", device);
  } else if (const std::optional<std::string> reason = why_no_gpu()) {
    if (device == "cuda") fail("--device cuda cannot be used: {}", *reason);
    description_ = fmt::format("cpu ({})", *reason);
  } else {
    const runtime::Device& gpu = runtime::Device::get();
    gpu_ = gpu.ordinal();
    description_ = fmt::format("cuda ({}, {})", gpu.name(), gpu.architecture().name);
  }
}

HostTensors Backend::run(const Fusion& fusion, const HostTensors& inputs, const Sizes& sizes,
                         CompileOptions options) const {
  options.device = gpu_;
  return gpu_ ? compile(fusion, options).run_from_host(inputs, sizes)
              : evaluate(fusion, inputs, sizes);
}

}  // namespace qfuse::convert
