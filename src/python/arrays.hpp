// The arrays of any framework, through DLPack.
#pragma once

#include <nanobind/ndarray.h>

#include "python/bindings.hpp"

namespace qfuse::python {

using NamedArrays = std::map<std::string, nb::object>;

// Views of the arrays of one call. They must all be on one device.
class Arrays {
 public:
  // Without a stream, that of the first array's framework is taken.
  explicit Arrays(std::optional<std::uintptr_t> stream = {}) : stream_(stream) {}

  // The array must outlive this. Filling a tensor again needs no allocation.
  void view(const std::string& name, nb::handle array, bool written, Tensor& tensor);
  Tensors views(const NamedArrays& arrays, bool written = false);

  // Nothing for the CPU.
  std::optional<int> gpu() const { return gpu_; }
  Stream stream() const;

 private:
  nb::dlpack::dltensor exported(const std::string& name, nb::handle array, bool written);
  void check_device(const std::string& name, nb::dlpack::device device);

  bool empty_ = true;
  std::optional<int> gpu_;
  std::optional<std::uintptr_t> stream_;
  std::vector<nb::ndarray<nb::ro>> held_;
};

// Both need dense arrays on the CPU.
HostTensors borrow(const Tensors& views);
HostTensors borrow(const NamedArrays& arrays, Arrays& holder);

}  // namespace qfuse::python
