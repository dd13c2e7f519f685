// The Driver API over the emulator: small devices, whose memory is the sanitized heap.
// Work runs when it is enqueued, or is recorded if its stream is being captured.
#include <cuda.h>
#include <cudaTypedefs.h>
#include <malloc.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <optional>

#include "contexts.hpp"
#include "controls.hpp"
#include "grid.hpp"
#include "runtime/driver.hpp"
#include "support/shared_library.hpp"
#include "tensor_map.hpp"
#include "testing/process.hpp"

namespace qfuse::emulator {
namespace {

using runtime::address_of;
using runtime::pointer_to;

constexpr unsigned kDefaultSharedLimit = 48 << 10;

using Graph = std::vector<std::function<void()>>;

struct Stream {
  std::optional<Graph> capture;
  int device = current_device();
};

struct Module {
  std::optional<SharedLibrary> library;
  int device = current_device();
};

struct Kernel {
  int device;
  KernelEntry entry = nullptr;
  int argument_bytes = 0;
  unsigned shared_limit = kDefaultSharedLimit;
};

std::atomic<std::int64_t> used_bytes = 0;

template <class T>
T& object_of(void* handle) {
  return *static_cast<T*>(handle);
}

template <class Handle, class T>
CUresult give_new(Handle* handle, T object) {
  *handle = reinterpret_cast<Handle>(new T(std::move(object)));
  return CUDA_SUCCESS;
}

template <class T>
CUresult destroy(void* handle) {
  delete static_cast<T*>(handle);
  return CUDA_SUCCESS;
}

bool is_capturing(CUstream stream) {
  return stream != nullptr && object_of<Stream>(stream).capture;
}

CUresult enqueue(CUstream stream, std::function<void()> work) {
  if (current_device() == kNoDevice) return CUDA_ERROR_INVALID_CONTEXT;
  if (stream != nullptr && object_of<Stream>(stream).device != current_device())
    return CUDA_ERROR_INVALID_HANDLE;
  if (is_capturing(stream)) {
    object_of<Stream>(stream).capture->push_back(std::move(work));
  } else {
    work();
  }
  return CUDA_SUCCESS;
}

CUresult allocate(CUdeviceptr* address, std::size_t bytes) {
  void* memory = nullptr;
  if (used_bytes + static_cast<std::int64_t>(bytes) > controls().memory_bytes ||
      posix_memalign(&memory, 256, bytes) != 0) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  used_bytes += malloc_usable_size(memory);
  return give(address,
              address_of(controls().runs_kernels ? std::memset(memory, 0xFF, bytes) : memory));
}

CUresult allocate_in_pool(CUdeviceptr* address, std::size_t bytes, CUmemoryPool pool,
                          CUstream /*stream*/) {
  return object_of<int>(pool) == current_device() ? allocate(address, bytes)
                                                  : CUDA_ERROR_INVALID_VALUE;
}

CUresult free_in_order(CUdeviceptr address, CUstream stream) {
  const std::shared_ptr<void> memory(pointer_to(address), [](void* block) {
    used_bytes -= malloc_usable_size(block);
    std::free(block);
  });
  return enqueue(stream, [memory] {});  // a graph keeps it for as long as it lives
}

CUresult get_memory(std::size_t* free, std::size_t* total) {
  *total = controls().memory_bytes;
  return give(free, *total - used_bytes);
}

CUresult load_module(CUmodule* module, const void* image) {
  if (controls().driver_version < 13000) return CUDA_ERROR_INVALID_IMAGE;
  char* object = nullptr;
  if (std::strtol(static_cast<const char*>(image), &object, 10) !=
      controls().capabilities.at(current_device())) {
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  }
  if (!controls().runs_kernels) return give_new(module, Module{});
  static const TemporaryFolder folder;
  static std::atomic<int> count;
  const long size = std::strtol(object, &object, 10);
  const std::filesystem::path path = folder.path() / fmt::format("{}.so", count++);
  std::ofstream(path, std::ios::binary).write(object + 1, size);
  return give_new(module, Module{SharedLibrary(path)});
}

CUresult find_kernel(CUfunction* function, CUmodule module, const char* name) {
  const auto& [library, device] = object_of<Module>(module);
  if (!library) return give_new(function, Kernel{device});
  return give_new(
      function,
      Kernel{device, library->function<KernelEntry>(fmt::format("{}_entry", name).c_str()),
             *library->function<const int*>(fmt::format("{}_argument_bytes", name).c_str())});
}

CUresult launch(const CUlaunchConfig* config, CUfunction function, void** parameters,
                void** /*extra*/) {
  const Kernel& kernel = object_of<Kernel>(function);
  if (kernel.device != current_device()) return CUDA_ERROR_INVALID_HANDLE;
  Grid grid{kernel.entry, config->gridDimX, config->blockDimX, 1, config->sharedMemBytes};
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    const CUlaunchAttribute& attribute = config->attrs[i];
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      grid.cluster = attribute.value.clusterDim.x;
  }
  if (grid.blocks == 0 || grid.blocks % grid.cluster != 0 || grid.threads > 1024 ||
      grid.shared_bytes > kernel.shared_limit) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const auto* const words = static_cast<const std::uint64_t*>(parameters[0]);
  return enqueue(config->hStream,
                 [grid, copy = std::vector(words, words + kernel.argument_bytes / 8)] {
                   if (grid.entry != nullptr) run_grid(grid, copy.data());
                 });
}

// Refuses what the driver's documentation rules out, and layouts that kernels do not use.
CUresult encode_map(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* data,
                    const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                    const cuuint32_t* /*steps*/, CUtensorMapInterleave /*interleave*/,
                    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*promotion*/,
                    CUtensorMapFloatOOBfill /*fill*/) {
  if (type != CU_TENSOR_MAP_DATA_TYPE_UINT8 || rank != 3 || swizzle != CU_TENSOR_MAP_SWIZZLE_128B ||
      (address_of(data) | strides[0] | strides[1]) % 16 != 0 || box[0] != 128 ||
      std::max(box[1], box[2]) > 256) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return give(reinterpret_cast<TensorMap*>(map), TensorMap{static_cast<unsigned char*>(data),
                                                           {sizes[0], sizes[1], sizes[2]},
                                                           {strides[0], strides[1]},
                                                           {box[0], box[1], box[2]}});
}

CUresult get_name(char* name, int size, CUdevice /*device*/) {
  return give(fmt::format_to_n(name, size - 1, "emulator").out, '\0');
}

CUresult copy(void* target, const void* source, std::size_t bytes) {
  return enqueue(nullptr, [=] { std::memcpy(target, source, bytes); });
}

using Entries = std::map<std::string_view, void*>;

// The cast checks each function against the driver's own signature.
#define QFUSE_FAKE(name, version, ...) \
  { "cu" #name, reinterpret_cast<void*>(static_cast<PFN_cu##name##_v##version>(__VA_ARGS__)) }

Entries device_entries() {
  const auto succeed = [](auto... /*arguments*/) { return CUDA_SUCCESS; };
  const auto describe = [](CUresult /*error*/, const char** text) { return give(text, nullptr); };
  return {
      QFUSE_FAKE(Init, 2000, start_driver),
      QFUSE_FAKE(DriverGetVersion, 2020,
                 [](int* version) { return give(version, controls().driver_version); }),
      QFUSE_FAKE(GetErrorName, 6000, describe),
      QFUSE_FAKE(GetErrorString, 6000, describe),
      QFUSE_FAKE(DeviceGetCount, 2000, count_devices),
      QFUSE_FAKE(DeviceGet, 2000, give<CUdevice, int>),
      QFUSE_FAKE(DeviceGetName, 2000, get_name),
      QFUSE_FAKE(DeviceGetAttribute, 2000, get_attribute),
      QFUSE_FAKE(DevicePrimaryCtxRetain, 7000, retain_context),
      QFUSE_FAKE(CtxGetCurrent, 4000, get_context),
      QFUSE_FAKE(CtxGetDevice, 2000, get_context_device),
      QFUSE_FAKE(CtxPushCurrent, 4000, push_context),
      QFUSE_FAKE(CtxPopCurrent, 4000, pop_context),
      QFUSE_FAKE(MemPoolSetAttribute, 11020, succeed),
      QFUSE_FAKE(StreamSynchronize, 2000, succeed),
  };
}

Entries memory_entries() {
  return {
      QFUSE_FAKE(TensorMapEncodeTiled, 12000, encode_map),
      QFUSE_FAKE(MemAlloc, 3020, allocate),
      QFUSE_FAKE(MemFree, 3020,
                 [](CUdeviceptr address) { return free_in_order(address, nullptr); }),
      QFUSE_FAKE(
          MemHostAlloc, 2020,
          [](void** memory, size_t bytes, unsigned) { return give(memory, std::malloc(bytes)); }),
      QFUSE_FAKE(MemGetInfo, 3020, get_memory),
      QFUSE_FAKE(MemPoolCreate, 11020,
                 [](CUmemoryPool* pool, const CUmemPoolProps* properties) {
                   return give_new(pool, properties->location.id);
                 }),
      QFUSE_FAKE(MemAllocFromPoolAsync, 11020, allocate_in_pool),
      QFUSE_FAKE(MemFreeAsync, 11020, free_in_order),
      QFUSE_FAKE(MemcpyHtoD, 3020,
                 [](CUdeviceptr target, const void* source, size_t bytes) {
                   return copy(pointer_to(target), source, bytes);
                 }),
      QFUSE_FAKE(MemcpyDtoH, 3020,
                 [](void* target, CUdeviceptr source, size_t bytes) {
                   return copy(target, pointer_to(source), bytes);
                 }),
      QFUSE_FAKE(MemcpyDtoD, 3020,
                 [](CUdeviceptr target, CUdeviceptr source, size_t bytes) {
                   return copy(pointer_to(target), pointer_to(source), bytes);
                 }),
      QFUSE_FAKE(MemsetD8, 3020,
                 [](CUdeviceptr target, unsigned char value, size_t count) {
                   return enqueue(nullptr, [=] { std::memset(pointer_to(target), value, count); });
                 }),
  };
}

Entries launch_entries() {
  return {
      QFUSE_FAKE(ModuleLoadData, 2000, load_module),
      QFUSE_FAKE(ModuleGetFunction, 2000, find_kernel),
      QFUSE_FAKE(FuncSetAttribute, 9000,
                 [](CUfunction function, CUfunction_attribute, int bytes) {
                   return give(&object_of<Kernel>(function).shared_limit, bytes);
                 }),
      QFUSE_FAKE(LaunchKernelEx, 11060, launch),
      QFUSE_FAKE(StreamCreate, 2000,
                 [](CUstream* stream, unsigned) { return give_new(stream, Stream{}); }),
      QFUSE_FAKE(StreamDestroy, 4000, [](CUstream stream) { return destroy<Stream>(stream); }),
      QFUSE_FAKE(StreamIsCapturing, 10000,
                 [](CUstream stream, CUstreamCaptureStatus* status) {
                   return give(status, is_capturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                            : CU_STREAM_CAPTURE_STATUS_NONE);
                 }),
      QFUSE_FAKE(StreamBeginCapture, 10010,
                 [](CUstream stream, CUstreamCaptureMode) {
                   return give(&object_of<Stream>(stream).capture, Graph{});
                 }),
      QFUSE_FAKE(StreamEndCapture, 10000,
                 [](CUstream stream, CUgraph* graph) {
                   return give_new(graph, *std::exchange(object_of<Stream>(stream).capture, {}));
                 }),
      QFUSE_FAKE(GraphInstantiateWithFlags, 11040,
                 [](CUgraphExec* executable, CUgraph graph, unsigned long long) {
                   return give_new(executable, object_of<Graph>(graph));
                 }),
      QFUSE_FAKE(GraphLaunch, 10000,
                 [](CUgraphExec graph, CUstream stream) {
                   return enqueue(stream, [graph] {
                     for (const auto& work : object_of<Graph>(graph)) work();
                   });
                 }),
      QFUSE_FAKE(GraphDestroy, 10000, [](CUgraph graph) { return destroy<Graph>(graph); }),
      QFUSE_FAKE(GraphExecDestroy, 10000, [](CUgraphExec graph) { return destroy<Graph>(graph); }),
  };
}

Entries event_entries() {
  using Clock = std::chrono::steady_clock;
  using Event = Clock::time_point;
  return {
      QFUSE_FAKE(EventCreate, 2000,
                 [](CUevent* event, unsigned) { return give_new(event, Event{}); }),
      QFUSE_FAKE(EventDestroy, 4000, [](CUevent event) { return destroy<Event>(event); }),
      QFUSE_FAKE(
          EventRecord, 2000,
          [](CUevent event, CUstream) { return give(&object_of<Event>(event), Clock::now()); }),
      QFUSE_FAKE(EventElapsedTime, 2000,
                 [](float* milliseconds, CUevent start, CUevent end) {
                   const std::chrono::duration<float, std::milli> elapsed =
                       object_of<Event>(end) - object_of<Event>(start);
                   return give(milliseconds, elapsed.count());
                 }),
  };
}

void* find_entry(std::string_view name) {
  for (const Entries& entries :
       {device_entries(), memory_entries(), launch_entries(), event_entries()}) {
    if (entries.contains(name)) return entries.at(name);
  }
  return nullptr;
}

}  // namespace
}  // namespace qfuse::emulator

// NOLINTBEGIN(readability-identifier-naming): the names are those of cuda.h
CUresult cuGetProcAddress_v2(const char* symbol, void** pfn, int /*version*/, cuuint64_t /*flags*/,
                             CUdriverProcAddressQueryResult* /*status*/) {
  return qfuse::emulator::give(pfn, qfuse::emulator::find_entry(symbol));
}
// NOLINTEND(readability-identifier-naming)
