#include "testing/staging.hpp"

#include "formats/dtypes.hpp"
#include "ir/binding.hpp"
#include "runtime/device.hpp"

namespace qfuse::testing {
namespace {

using runtime::address_of;
using runtime::check;
using runtime::driver;

struct CopyDriver {
  QFUSE_DRIVER_ENTRY(MemcpyDtoD, 3020);
};

// Repeats the first `filled` bytes, twice as many with each copy.
void repeat(CUdeviceptr start, std::size_t filled, std::size_t bytes) {
  static const CopyDriver api;
  for (; filled < bytes; filled *= 2) {
    check(api.MemcpyDtoD(start + filled, start, std::min(filled, bytes - filled)),
          "copying a tensor");
  }
}

}  // namespace

Copies::Copies(std::size_t bytes, int count, const HostTensor& pattern)
    : stride_(device::round_up(bytes, 512)),
      count_(count),
      memory_(DType::U8, {static_cast<std::int64_t>(stride_) * count}) {
  const std::size_t period = std::min(pattern.bytes().size(), bytes);
  if (period == 0) return;
  const runtime::DeviceScope scope(runtime::Device::get());
  const CUdeviceptr start = address_of(memory_.data());
  check(driver().MemcpyHtoD(start, pattern.bytes().data(), period), "copying a tensor");
  repeat(start, period, bytes);
  repeat(start, stride_, stride_ * count);
  check(driver().StreamSynchronize(nullptr), "copying a tensor");
}

Staged::Staged(const Fusion& fusion, Sizes sizes, const HostTensors& patterns,
               const Rotation& rotation)
    : sizes_(std::move(sizes)),
      inputs_(rotation.copies),
      outputs_(rotation.copies),
      workspaces_(rotation.copies) {
  const auto stage = [&](const TensorSpec& spec, const HostTensor& pattern,
                         std::vector<Tensors>& side) {
    const Copies& memory =
        memory_.emplace_back(byte_count(spec.dtype, spec.shape),
                             rotation.resident.contains(spec.name) ? 1 : copies(), pattern);
    for (int copy = 0; copy < copies(); ++copy) {
      side[copy].push_back({spec.name, memory[copy], spec.dtype, spec.shape});
    }
  };
  const ir::Graph& graph = fusion.graph();
  for (const TensorSpec& spec : ir::specs_of(graph, graph.input_ports(), sizes_)) {
    stage(spec, patterns.at(spec.name), inputs_);
  }
  for (const TensorSpec& spec : ir::specs_of(graph, graph.output_ports(), sizes_)) {
    stage(spec, {}, outputs_);
  }
  const std::size_t bytes = rotation.workspace_bytes;
  if (bytes == 0) return;
  const Copies& memory = memory_.emplace_back(bytes, rotation.workspaces, HostTensor());
  for (int copy = 0; copy < copies(); ++copy) workspaces_[copy] = {memory[copy], bytes};
}

const HostTensors& Staged::results_of(const Program& program) {
  const runtime::DeviceScope scope(runtime::Device::get());
  for (const Tensor& output : outputs_[0]) {
    const HostTensor& result =
        results_.try_emplace(output.name, output.dtype, output.shape).first->second;
    check(driver().MemsetD8(address_of(output.data), 0, result.bytes().size()), "zeroing a tensor");
  }
  enqueue(program, 0, nullptr);
  check(driver().StreamSynchronize(nullptr), "waiting for the GPU");
  program.check();
  for (const Tensor& output : outputs_[0]) {
    const std::span<std::byte> bytes = results_.at(output.name).bytes();
    check(driver().MemcpyDtoH(bytes.data(), address_of(output.data), bytes.size()),
          "copying a tensor from the GPU");
  }
  return results_;
}

}  // namespace qfuse::testing
