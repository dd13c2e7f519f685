#include "formats/dtypes.hpp"
#include "qfuse/device.hpp"
#include "runtime/device.hpp"

namespace qfuse {

using runtime::address_of;
using runtime::check;
using runtime::DeviceScope;
using runtime::driver;

DeviceTensor::DeviceTensor(DType dtype, Extents shape, std::optional<int> device)
    : dtype_(dtype), shape_(std::move(shape)), memory_(nullptr, {&runtime::Device::get(device)}) {
  const std::size_t bytes = byte_count(dtype_, shape_);
  if (bytes == 0) return;
  const DeviceScope scope(*memory_.get_deleter().device);
  CUdeviceptr address = 0;
  check(driver().MemAlloc(&address, bytes), fmt::format("allocating {} bytes on the GPU", bytes));
  memory_.reset(runtime::pointer_to(address));
  check(driver().MemsetD8(address, 0, bytes), "zeroing a tensor");
  // The caller's stream may not wait for the default one.
  check(driver().StreamSynchronize(nullptr), "zeroing a tensor");
}

DeviceTensor::DeviceTensor(const HostTensor& source, std::optional<int> device)
    : DeviceTensor(source.dtype(), source.shape(), device) {
  if (!memory_) return;
  const DeviceScope scope(*memory_.get_deleter().device);
  check(driver().MemcpyHtoD(address_of(data()), source.bytes().data(), source.bytes().size()),
        "copying a tensor to the GPU");
  check(driver().StreamSynchronize(nullptr), "copying a tensor to the GPU");
}

Tensor DeviceTensor::named(std::string name) const {
  return {std::move(name), data(), dtype_, shape_};
}

HostTensor DeviceTensor::to_host(Stream stream) const {
  HostTensor host(dtype_, shape_);
  const DeviceScope scope(*memory_.get_deleter().device);
  check(driver().StreamSynchronize(stream), "waiting for the GPU");
  if (memory_) {
    check(driver().MemcpyDtoH(host.bytes().data(), address_of(data()), host.bytes().size()),
          "copying a tensor from the GPU");
  }
  return host;
}

void DeviceTensor::Free::operator()(void* memory) const {
  // Errors are dropped: at exit the driver may already be gone.
  CUcontext popped = nullptr;
  if (driver().CtxPushCurrent(device->context()) != CUDA_SUCCESS) return;
  driver().MemFree(address_of(memory));
  driver().CtxPopCurrent(&popped);
}

}  // namespace qfuse
