#include "runtime/driver.hpp"

#include "support/shared_library.hpp"

namespace qfuse::runtime {
namespace {

PFN_cuGetProcAddress_v12000 open_driver() {
  try {
    return SharedLibrary("libcuda.so.1")
        .function<PFN_cuGetProcAddress_v12000>("cuGetProcAddress_v2");
  } catch (const Error& error) {
    fail("no NVIDIA driver for CUDA 12 or later is installed ({})", error.what());
  }
}

void check_with(const Driver& api, CUresult result, std::string_view doing) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  const char* meaning = nullptr;
  api.GetErrorName(result, &name);
  api.GetErrorString(result, &meaning);
  // The error may stem from earlier asynchronous work, so this only says where it showed.
  fail("{} ({}) was reported while {}",
       name != nullptr ? name : fmt::format("CUDA error {}", int{result}),
       meaning != nullptr ? meaning : "unknown", doing);
}

Driver start_driver() {
  const Driver api;
  const CUresult result = api.Init(0);
  if (result == CUDA_ERROR_NO_DEVICE) fail("the NVIDIA driver finds no GPU");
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
    fail("libcuda.so.1 is the CUDA toolkit's stub, not an NVIDIA driver");
  }
  if (result != CUDA_SUCCESS || address == nullptr) fail("the NVIDIA driver has no {}", name);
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
