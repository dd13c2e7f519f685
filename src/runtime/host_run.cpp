#include "runtime/host_run.hpp"

#include "core/base.cuh"
#include "formats/dtypes.hpp"
#include "ir/binding.hpp"

namespace qfuse::runtime {
namespace {

std::size_t padded_bytes(const Tensor& tensor) {
  constexpr std::size_t kAlignment = 256;
  return device::round_up(byte_count(tensor.dtype, tensor.shape) + 1, kAlignment);
}

std::size_t padded_bytes(const Tensors& tensors) {
  std::size_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += padded_bytes(tensor);
  return bytes;
}

}  // namespace

HostTensors run_on_copies(const Program& program, const Device& device, const HostTensors& inputs,
                          const Sizes& sizes) {
  Tensors sources = ir::views_of(inputs);
  Tensors targets;
  for (TensorSpec& spec : program.outputs(sizes)) {
    targets.push_back({std::move(spec.name), nullptr, spec.dtype, std::move(spec.shape)});
  }
  program.prepare(sizes);
  const DeviceScope scope(device);
  const StreamAllocation memory(device, padded_bytes(sources) + padded_bytes(targets), nullptr);
  CUdeviceptr next = address_of(memory.data());
  for (Tensor& source : sources) {
    check(driver().MemcpyHtoD(next, source.data, byte_count(source.dtype, source.shape)),
          "copying a tensor to the GPU");
    source.data = pointer_to(std::exchange(next, next + padded_bytes(source)));
  }
  // Grouped scales have bytes that no kernel writes.
  check(driver().MemsetD8(next, 0, padded_bytes(targets)), "zeroing a tensor");
  for (Tensor& target : targets)
    target.data = pointer_to(std::exchange(next, next + padded_bytes(target)));

  program.run(sources, targets, nullptr, {}, sizes);
  check(driver().StreamSynchronize(nullptr), "waiting for the GPU");
  program.check();

  HostTensors outputs;
  for (const Tensor& target : targets) {
    const std::span<std::byte> bytes =
        outputs.try_emplace(target.name, target.dtype, target.shape).first->second.bytes();
    check(driver().MemcpyDtoH(bytes.data(), address_of(target.data), bytes.size()),
          "copying a tensor from the GPU");
  }
  return outputs;
}

}  // namespace qfuse::runtime
