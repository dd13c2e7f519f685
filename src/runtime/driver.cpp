#include "runtime/driver.hpp"

#include "support/shared_library.hpp"

namespace qfuse::runtime {
namespace {

PFN_cuGetProcAddress_v12000 open_driver() {
  try {
    return SharedLibrary("libcuda.so.1")
        .function<PFN_cuGetProcAddress_v12000>("cuGetProcAddress_v2");
  } catch (const Error& error) {
    fail(
        "no NVIDIA driver for CUDA 12 or later is installed ({}); install one, or give the "
        "container a GPU",
        error.what());
  }
}

std::string_view advice_on(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return "; free some of the GPU's memory, such as with torch.cuda.empty_cache(), or use "
             "smaller sizes";
    case CUDA_ERROR_NOT_INITIALIZED:
      return "; CUDA does not survive a fork, so fork before the first use of a GPU, or spawn";
    case CUDA_ERROR_DEINITIALIZED:
      return "; stop the threads that use the GPU before the process exits";
    case CUDA_ERROR_INVALID_HANDLE: return "; the stream must belong to the program's GPU";
    case CUDA_ERROR_ILLEGAL_ADDRESS:
      return "; each tensor must be live memory of the program's GPU. Only a new process can use "
             "this GPU again";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: return "; reboot to finish the driver's upgrade";
    default: return "";
  }
}

void check_with(const Driver& api, CUresult result, std::string_view doing) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  const char* meaning = nullptr;
  api.GetErrorName(result, &name);
  api.GetErrorString(result, &meaning);
  // The error may stem from earlier asynchronous work, so this only says where it showed.
  fail("{} ({}) was reported while {}{}",
       name != nullptr ? name : fmt::format("CUDA error {}", int{result}),
       meaning != nullptr ? meaning : "unknown", doing, advice_on(result));
}

Driver start_driver() {
  const Driver api;
  const CUresult result = api.Init(0);
  if (result == CUDA_ERROR_NO_DEVICE)
    fail("the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  check_with(api, result, "starting the NVIDIA driver");
  return api;
}

}  // namespace

void* driver_entry(const char* name, int version) {
  static const PFN_cuGetProcAddress_v12000 get_address = open_driver();
  void* address = nullptr;
  const CUresult result =
      get_address(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
  if (result == CUDA_ERROR_STUB_LIBRARY) {
    fail(
        "libcuda.so.1 is the CUDA toolkit's stub, not an NVIDIA driver; take its folder off "
        "LD_LIBRARY_PATH");
  }
  if (result != CUDA_SUCCESS || address == nullptr)
    fail("the NVIDIA driver has no {}; it must be one for CUDA 12 or later", name);
  return address;
}

const Driver& driver() {
  static const Driver api = start_driver();
  return api;
}

void check(CUresult result, std::string_view doing) {
  if (result != CUDA_SUCCESS) check_with(driver(), result, doing);
}

}  // namespace qfuse::runtime
