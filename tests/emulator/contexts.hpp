// The fake driver's devices, and which of them is current.
#pragma once

#include <cuda.h>

namespace qfuse::emulator {

constexpr int kNoDevice = -1;

int current_device();

CUresult start_driver(unsigned flags);

// Fails after a fork, and once the process has begun to exit.
CUresult driver_state();

CUresult count_devices(int* count);
CUresult get_attribute(int* value, CUdevice_attribute attribute, CUdevice device);
CUresult retain_context(CUcontext* context, CUdevice device);
CUresult get_context(CUcontext* context);
CUresult get_context_device(CUdevice* device);
CUresult push_context(CUcontext context);
CUresult pop_context(CUcontext* context);

template <class T, class Value>
CUresult give(T* out, Value value) {
  *out = static_cast<Value&&>(value);
  return CUDA_SUCCESS;
}

}  // namespace qfuse::emulator
