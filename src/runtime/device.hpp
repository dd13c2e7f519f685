#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "core/fault.cuh"
#include "plan/architecture.hpp"
#include "runtime/driver.hpp"
#include "support/once_map.hpp"

namespace qfuse::runtime {

// One GPU and its primary context. Devices and what they load last as long as the process,
// because a CUDA graph may outlive the program that it was captured from.
class Device {
 public:
  // By default the device of the thread's current context, or else the first.
  static const Device& get(std::optional<int> ordinal = {});

  explicit Device(int ordinal);

  int ordinal() const { return ordinal_; }
  const std::string& name() const { return name_; }
  const plan::Architecture& architecture() const { return architecture_; }
  CUcontext context() const { return context_; }
  int attribute(CUdevice_attribute which) const;

  // Compiles `source` for this device, or finds it in a cache.
  CUfunction load(const std::string& source, const std::string& kernel, int shared_bytes) const;

  // For stream-ordered workspaces.
  CUmemoryPool pool() const;

  // A zeroed word of pinned host memory that kernels can write.
  device::Fault* new_status_word() const;

 private:
  int ordinal_;
  CUdevice handle_ = 0;
  CUcontext context_ = nullptr;
  std::string name_;
  std::string target_;
  plan::Architecture architecture_{};

  mutable OnceMap<std::string, CUfunction> kernels_;
  mutable std::mutex mutex_;
  mutable CUmemoryPool pool_ = nullptr;
  mutable std::span<device::Fault> free_status_words_;
};

// Makes a device current, and leaves the thread's own context as it was found.
class DeviceScope {
 public:
  explicit DeviceScope(const Device& device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  bool pushed_ = false;
};

// Freed in stream order, so it lasts for the launches before it, in a graph too. The device must be
// current.
class StreamAllocation {
 public:
  StreamAllocation(const Device& device, std::size_t bytes, CUstream stream);
  StreamAllocation(const StreamAllocation&) = delete;
  StreamAllocation& operator=(const StreamAllocation&) = delete;
  ~StreamAllocation() { driver().MemFreeAsync(address_, stream_); }

  void* data() const { return pointer_to(address_); }

 private:
  CUdeviceptr address_ = 0;
  CUstream stream_;
};

int device_count();

// Such as "13.0".
std::string driver_version();

}  // namespace qfuse::runtime
