#include "contexts.hpp"

#include <unistd.h>

#include <array>
#include <cstdlib>

#include "controls.hpp"

namespace qfuse::emulator {
namespace {

constexpr int kSmCount = 4;
constexpr int kL2Bytes = 1024;
constexpr int kSharedBytesPerSm = 228 << 10;

std::array<char, 8> contexts;  // only their addresses count
thread_local std::array<int, 16> pushed;
thread_local std::size_t depth = 0;
pid_t owner = 0;
bool is_exiting = false;

}  // namespace

Controls& controls() {
  static Controls& all = *new Controls;
  return all;
}

int current_device() { return depth > 0 ? pushed.at(depth - 1) : kNoDevice; }

CUresult start_driver(unsigned /*flags*/) {
  if (controls().capabilities.empty()) return CUDA_ERROR_NO_DEVICE;
  std::atexit([] { is_exiting = true; });
  return give(&owner, getpid());
}

CUresult driver_state() {
  if (is_exiting) return CUDA_ERROR_DEINITIALIZED;
  return owner == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult count_devices(int* count) {
  *count = static_cast<int>(controls().capabilities.size());
  return driver_state();
}

CUresult get_attribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const int version = controls().capabilities.at(device);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, version / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, version % 10);
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return give(value, kL2Bytes);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, kSmCount);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return give(value, kSharedBytesPerSm);
    default: return CUDA_ERROR_NOT_SUPPORTED;
  }
}

CUresult retain_context(CUcontext* context, CUdevice device) {
  return give(context, reinterpret_cast<CUcontext>(&contexts.at(device)));
}

CUresult get_context(CUcontext* context) {
  return depth > 0 ? retain_context(context, current_device()) : give(context, nullptr);
}

CUresult get_context_device(CUdevice* device) {
  return depth > 0 ? give(device, current_device()) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult push_context(CUcontext context) {
  if (const CUresult state = driver_state(); state != CUDA_SUCCESS) return state;
  return give(&pushed.at(depth++),
              static_cast<int>(reinterpret_cast<char*>(context) - contexts.data()));
}

CUresult pop_context(CUcontext* /*context*/) {
  return depth > 0 ? give(&depth, depth - 1) : CUDA_ERROR_INVALID_CONTEXT;
}

}  // namespace qfuse::emulator
