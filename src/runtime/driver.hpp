// The CUDA Driver API, opened at first use.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string_view>

namespace qfuse::runtime {

// The version picks the signature, so each entry pins its own.
void* driver_entry(const char* name, int version);

// Declares the member `name` as the driver's cu<name>.
#define QFUSE_DRIVER_ENTRY(name, version)                                                    \
  PFN_cu##name##_v##version name =                                                           \
      reinterpret_cast<PFN_cu##name##_v##version>(/* NOLINT */                               \
                                                  ::qfuse::runtime::driver_entry("cu" #name, \
                                                                                 version))

struct Driver {
  QFUSE_DRIVER_ENTRY(Init, 2000);
  QFUSE_DRIVER_ENTRY(DriverGetVersion, 2020);
  QFUSE_DRIVER_ENTRY(GetErrorName, 6000);
  QFUSE_DRIVER_ENTRY(GetErrorString, 6000);
  QFUSE_DRIVER_ENTRY(DeviceGetCount, 2000);
  QFUSE_DRIVER_ENTRY(DeviceGet, 2000);
  QFUSE_DRIVER_ENTRY(DeviceGetName, 2000);
  QFUSE_DRIVER_ENTRY(DeviceGetAttribute, 2000);
  QFUSE_DRIVER_ENTRY(DevicePrimaryCtxRetain, 7000);
  QFUSE_DRIVER_ENTRY(CtxGetCurrent, 4000);
  QFUSE_DRIVER_ENTRY(CtxGetDevice, 2000);
  QFUSE_DRIVER_ENTRY(CtxPushCurrent, 4000);
  QFUSE_DRIVER_ENTRY(CtxPopCurrent, 4000);
  QFUSE_DRIVER_ENTRY(ModuleLoadData, 2000);
  QFUSE_DRIVER_ENTRY(ModuleGetFunction, 2000);
  QFUSE_DRIVER_ENTRY(FuncSetAttribute, 9000);
  QFUSE_DRIVER_ENTRY(LaunchKernelEx, 11060);
  QFUSE_DRIVER_ENTRY(TensorMapEncodeTiled, 12000);
  QFUSE_DRIVER_ENTRY(StreamIsCapturing, 10000);
  QFUSE_DRIVER_ENTRY(StreamSynchronize, 2000);
  QFUSE_DRIVER_ENTRY(MemAlloc, 3020);
  QFUSE_DRIVER_ENTRY(MemFree, 3020);
  QFUSE_DRIVER_ENTRY(MemHostAlloc, 2020);
  QFUSE_DRIVER_ENTRY(MemPoolCreate, 11020);
  QFUSE_DRIVER_ENTRY(MemPoolSetAttribute, 11020);
  QFUSE_DRIVER_ENTRY(MemAllocFromPoolAsync, 11020);
  QFUSE_DRIVER_ENTRY(MemFreeAsync, 11020);
  QFUSE_DRIVER_ENTRY(MemcpyHtoD, 3020);
  QFUSE_DRIVER_ENTRY(MemcpyDtoH, 3020);
  QFUSE_DRIVER_ENTRY(MemsetD8, 3020);
};

// Throws, saying why, if there is no driver or no device.
const Driver& driver();

void check(CUresult result, std::string_view doing);

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

inline void* pointer_to(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace qfuse::runtime
