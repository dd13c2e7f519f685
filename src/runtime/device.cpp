#include "runtime/device.hpp"

#include <algorithm>
#include <array>

#include "jit/cubins.hpp"
#include "qfuse/device.hpp"
#include "support/fail.hpp"

namespace qfuse {
namespace runtime {

int device_count() {
  int count = 0;
  check(driver().DeviceGetCount(&count), "counting GPUs");
  return count;
}

std::string driver_version() {
  int version = 0;
  check(driver().DriverGetVersion(&version), "reading the driver's version");
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

const Device& Device::get(std::optional<int> ordinal) {
  if (!ordinal) {
    CUdevice current = 0;
    ordinal = driver().CtxGetDevice(&current) == CUDA_SUCCESS ? current : 0;
  }
  if (*ordinal < 0 || *ordinal >= device_count()) {
    fail("there is no GPU {}; the driver shows {}", *ordinal, device_count());
  }
  static auto& devices = *new OnceMap<int, Device>;
  return devices.get(*ordinal, [&] { return *ordinal; });
}

Device::Device(int ordinal) : ordinal_(ordinal) {
  check(driver().DeviceGet(&handle_, ordinal), "opening the GPU");
  std::array<char, 256> name{};
  check(driver().DeviceGetName(name.data(), name.size(), handle_), "reading the GPU's name");
  name_ = name.data();
  const int capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (capability < plan::kOldestCapability) {
    fail("the {} is sm_{}; qfuse needs sm_{} or later", name_, capability, plan::kOldestCapability);
  }
  target_ = fmt::format("sm_{}{}", capability, capability >= 90 ? "a" : "");
  architecture_ = plan::architecture_of_device(
      target_, capability, attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR));
  check(driver().DevicePrimaryCtxRetain(&context_, handle_), "creating the GPU's context");
}

int Device::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(driver().DeviceGetAttribute(&value, which, handle_), "reading the GPU's properties");
  return value;
}

CUfunction Device::load(const std::string& source, const std::string& kernel,
                        int shared_bytes) const {
  return kernels_.get(source, [&] {
    const std::string& cubin = jit::cubin_for(source, target_, kernel);
    const DeviceScope scope(*this);
    CUmodule module = nullptr;
    const CUresult loaded = driver().ModuleLoadData(&module, cubin.data());
    if (loaded == CUDA_ERROR_INVALID_IMAGE || loaded == CUDA_ERROR_NO_BINARY_FOR_GPU ||
        loaded == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
      fail(
          "a driver for CUDA {} cannot load {}, as the NVRTC that compiled it is too new. Upgrade "
          "the "
          "driver, or set QFUSE_NVRTC to an NVRTC of its major version; fill a cache with that one "
          "too",
          driver_version(), kernel);
    }
    check(loaded, "loading " + kernel);
    CUfunction function = nullptr;
    check(driver().ModuleGetFunction(&function, module, kernel.c_str()), "loading " + kernel);
    if (shared_bytes > 0) {
      check(driver().FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      shared_bytes),
            "reserving shared memory for " + kernel);
    }
    return function;
  });
}

CUmemoryPool Device::pool() const {
  const std::scoped_lock lock(mutex_);
  if (pool_ != nullptr) return pool_;
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, handle_};
  check(driver().MemPoolCreate(&pool_, &properties), "creating a pool for workspaces");
  // By default a pool gives its memory back at every synchronization, which makes each run slow.
  cuuint64_t kept_bytes = 256 << 20;
  check(driver().MemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes),
        "creating a pool for workspaces");
  return pool_;
}

device::Fault* Device::new_status_word() const {
  const std::scoped_lock lock(mutex_);
  if (free_status_words_.empty()) {
    constexpr std::size_t kWordsPerPage = 1024;
    const DeviceScope scope(*this);
    void* page = nullptr;
    check(driver().MemHostAlloc(&page, kWordsPerPage * sizeof(device::Fault),
                                CU_MEMHOSTALLOC_DEVICEMAP),
          "allocating status words");
    free_status_words_ = {static_cast<device::Fault*>(page), kWordsPerPage};
    std::ranges::fill(free_status_words_, device::Fault::None);
  }
  return std::exchange(free_status_words_, free_status_words_.subspan(1)).data();
}

StreamAllocation::StreamAllocation(const Device& device, std::size_t bytes, CUstream stream)
    : stream_(stream) {
  const CUresult result = driver().MemAllocFromPoolAsync(&address_, bytes, device.pool(), stream);
  if (result != CUDA_SUCCESS) check(result, fmt::format("allocating {} bytes for a run", bytes));
}

DeviceScope::DeviceScope(const Device& device) {
  CUcontext current = nullptr;
  check(driver().CtxGetCurrent(&current), "reading the current context");
  if (current == device.context()) return;
  check(driver().CtxPushCurrent(device.context()), "making the GPU current");
  pushed_ = true;
}

DeviceScope::~DeviceScope() {
  CUcontext popped = nullptr;
  if (pushed_) driver().CtxPopCurrent(&popped);
}

}  // namespace runtime

std::optional<std::string> why_no_gpu() {
  try {
    runtime::Device::get();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace qfuse
