#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "qfuse/tensor.hpp"

struct CUstream_st;

namespace qfuse {

/// A CUstream or a cudaStream_t. Null is the legacy default stream.
using Stream = CUstream_st*;

/// Nothing if there is a GPU that qfuse can use, and else the reason why there is none.
std::optional<std::string> why_no_gpu();

inline bool gpu_available() { return !why_no_gpu(); }

namespace runtime {
class Device;
}

/// A tensor that owns its device memory, for programs with no allocator of their own.
/// The default device is that of the thread's current context, or else the first.
class DeviceTensor {
 public:
  /// Filled with zeros.
  DeviceTensor(DType dtype, Extents shape, std::optional<int> device = {});
  explicit DeviceTensor(const HostTensor& source, std::optional<int> device = {});

  void* data() const { return memory_.get(); }
  Tensor named(std::string name) const;

  /// Waits for the work on `stream` first.
  HostTensor to_host(Stream stream = nullptr) const;

 private:
  struct Free {
    const runtime::Device* device;
    void operator()(void* memory) const;
  };

  DType dtype_;
  Extents shape_;
  std::unique_ptr<void, Free> memory_;
};

}  // namespace qfuse
