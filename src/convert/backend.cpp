#include "convert/backend.hpp"

#include "qfuse/reference.hpp"
#include "runtime/device.hpp"
#include "support/fail.hpp"

namespace qfuse::convert {

Backend::Backend(const std::string& device, CompileOptions options) : options_(std::move(options)) {
  if (device == "cpu") {
    description_ = "cpu";
  } else if (!device.empty() && device != "cuda") {
    fail("unknown device '{}'; allowed: cuda, cpu", device);
  } else if (const std::optional<std::string> reason = why_no_gpu()) {
    if (device == "cuda") fail("--device cuda cannot be used: {}", *reason);
    description_ = fmt::format("cpu ({})", *reason);
  } else {
    const runtime::Device& gpu = runtime::Device::get();
    options_.device = gpu.ordinal();
    description_ = fmt::format("cuda ({}, {})", gpu.name(), gpu.architecture().name);
  }
}

HostTensors Backend::run(const Fusion& fusion, const HostTensors& inputs,
                         const Sizes& sizes) const {
  if (!options_.device) return evaluate(fusion, inputs, sizes);
  return programs_.get(fusion.to_string(), [&] { return compile(fusion, options_); })
      .run_from_host(inputs, sizes);
}

}  // namespace qfuse::convert
