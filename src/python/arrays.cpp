#include "python/arrays.hpp"

#include <algorithm>

#include "formats/dtypes.hpp"
#include "ir/strides.hpp"
#include "support/fail.hpp"

namespace qfuse::python {
namespace {

using Code = nb::dlpack::dtype_code;
constexpr int kCpu = nb::device::cpu::value;
constexpr int kCuda = nb::device::cuda::value;

nb::dlpack::dtype to_dlpack(DType dtype) {
  Code code = dtype == DType::BF16 ? Code::Bfloat : Code::Float;
  if (!is_float(dtype)) code = dtype == DType::U8 ? Code::UInt : Code::Int;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType from_dlpack(const std::string& name, nb::dlpack::dtype type) {
  for (const DTypeInfo& row : kDTypes) {
    if (to_dlpack(row.dtype) == type) return row.dtype;
  }
  fail("'{}' has a dtype of {} bits that qfuse does not take; allowed: bf16, f16, f32, i32, u8",
       name, type.bits);
}

// DLPack's table of C functions, version 1. A view through it takes a tenth of __dlpack__'s time.
struct ExchangeTable {
  std::uint32_t major;
  std::uint32_t minor;
  const ExchangeTable* previous;
  void* allocate;
  void* export_owned;
  void* import_owned;
  int (*view)(void* object, nb::dlpack::dltensor* tensor);
  int (*current_stream)(int device_type, std::int32_t device, void** stream);
};

const ExchangeTable* exchange_table(nb::handle type) {
  // Guarded by the GIL. The types are kept alive, so that no other gets their address.
  static std::vector<std::pair<PyObject*, const ExchangeTable*>> known;
  for (const auto& [object, table] : known) {
    if (object == type.ptr()) return table;
  }
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  const ExchangeTable* table = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0) {
    table = static_cast<ExchangeTable*>(nb::borrow<nb::capsule>(capsule).data());
  }
  while (table != nullptr && (table->major != 1 || table->view == nullptr)) table = table->previous;
  return known.emplace_back(type.inc_ref().ptr(), table).second;
}

// CuPy and Numba name their current stream here.
std::optional<std::uintptr_t> stream_in_interface(nb::handle array) {
  const nb::object interface = nb::getattr(array, "__cuda_array_interface__", nb::dict());
  return nb::cast<std::optional<std::uintptr_t>>(interface.attr("get")("stream"));
}

}  // namespace

DType dtype_from(nb::handle dtype) {
  // Such as torch.float32, or the class numpy.float32.
  const auto text = nb::cast<std::string>(nb::str(nb::getattr(dtype, "__name__", dtype)));
  const std::string_view name = std::string_view(text).substr(text.rfind('.') + 1);
  const std::optional<DType> found = dtype_with_long_name(name);
  return found ? *found : dtype_named(text);
}

std::optional<DType> optional_dtype_from(nb::handle dtype) {
  return dtype.is_none() ? std::nullopt : std::optional(dtype_from(dtype));
}

nb::dlpack::dltensor Arrays::exported(const std::string& name, nb::handle array, bool written) {
  nb::dlpack::dltensor tensor;
  if (const ExchangeTable* const table = exchange_table(array.type())) {
    if (table->view(array.ptr(), &tensor) != 0) throw nb::python_error();
    if (!stream_ && tensor.device.device_type == kCuda) {
      void* stream = nullptr;
      if (table->current_stream(kCuda, tensor.device.device_id, &stream) != 0)
        throw nb::python_error();
      stream_ = reinterpret_cast<std::uintptr_t>(stream);
    }
    return tensor;
  }
  if (!stream_) stream_ = stream_in_interface(array);
  auto source = nb::borrow(array);
  // The framework then orders our stream after its own. DLPack calls the default stream 1.
  if (nb::hasattr(array, "__cuda_array_interface__") && stream_) {
    source = array.attr("__dlpack__")("stream"_a = std::max<std::uintptr_t>(*stream_, 1));
  }
  nb::ndarray<> writable;
  nb::ndarray<nb::ro>& held = held_.emplace_back();
  if (!(written ? nb::try_cast(source, writable, false) : nb::try_cast(source, held, false))) {
    fail("'{}' is not {} array with DLPack", name, written ? "a writable" : "an");
  }
  if (written) held = nb::ndarray<nb::ro>(writable);
  return {const_cast<void*>(held.data()),
          {held.device_type(), held.device_id()},
          static_cast<std::int32_t>(held.ndim()),
          held.dtype(),
          const_cast<std::int64_t*>(held.shape_ptr()),
          const_cast<std::int64_t*>(held.stride_ptr())};
}

void Arrays::check_device(const std::string& name, nb::dlpack::device device) {
  const int type = device.device_type;
  if (type != kCpu && type != kCuda && type != nb::device::cuda_host::value) {
    fail("'{}' is on neither the CPU nor an NVIDIA GPU", name);
  }
  const std::optional<int> gpu = type == kCuda ? std::optional(device.device_id) : std::nullopt;
  const auto text = [](std::optional<int> at) { return at ? fmt::format("cuda:{}", *at) : "cpu"; };
  if (!std::exchange(empty_, false) && gpu != gpu_) {
    fail("'{}' is on {}, but the tensors before it are on {}", name, text(gpu), text(gpu_));
  }
  gpu_ = gpu;
}

void Arrays::view(const std::string& name, nb::handle array, bool written, Tensor& tensor) {
  const nb::dlpack::dltensor source = exported(name, array, written);
  check_device(name, source.device);
  tensor.name = name;
  tensor.data = static_cast<const std::byte*>(source.data) + source.byte_offset;
  tensor.dtype = from_dlpack(name, source.dtype);
  tensor.shape.assign(source.shape, source.shape + source.ndim);
  tensor.strides.assign(source.strides, source.strides + (source.strides ? source.ndim : 0));
  if (ir::row_gap(tensor) == 0) tensor.strides.clear();  // spares the later checks
}

Tensors Arrays::views(const NamedArrays& arrays, bool written) {
  Tensors tensors;
  for (const auto& [name, array] : arrays) view(name, array, written, tensors.emplace_back());
  return tensors;
}

Stream Arrays::stream() const {
  if (!stream_) fail("these arrays do not show their framework's current stream; pass stream=");
  return reinterpret_cast<Stream>(*stream_);  // NOLINT(performance-no-int-to-ptr)
}

HostTensors borrow(const Tensors& views) {
  HostTensors tensors;
  for (const Tensor& view : views) {
    if (ir::row_gap(view) != 0) {
      fail("'{}' has strides {} for shape {}; on the CPU it must be dense and row-major", view.name,
           view.strides, view.shape);
    }
    const std::span bytes(static_cast<const std::byte*>(view.data),
                          byte_count(view.dtype, view.shape));
    tensors.emplace(view.name, HostTensor::borrowing(view.dtype, view.shape, bytes));
  }
  return tensors;
}

HostTensors borrow(const NamedArrays& arrays, Arrays& holder) {
  const Tensors views = holder.views(arrays);
  if (holder.gpu()) fail("'{}' is on a GPU; it must be on the CPU", views[0].name);
  return borrow(views);
}

void bind_host_tensors(nb::module_& module) {
  const auto to_capsule = [](nb::handle self, const nb::kwargs& options) {
    auto& tensor = nb::cast<HostTensor&>(self);
    const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
    nb::ndarray<nb::array_api> array(tensor.bytes().data(), shape.size(), shape.data(), self,
                                     nullptr, to_dlpack(tensor.dtype()), kCpu);
    return array.cast().attr("__dlpack__")(**options);
  };
  nb::class_<HostTensor>(module, "HostTensor",
                         "Memory on the CPU, for any framework's from_dlpack.")
      .def_prop_ro("dtype", [](const HostTensor& tensor) { return name_of(tensor.dtype()); })
      .def_prop_ro("shape", &HostTensor::shape)
      .def("__dlpack__", to_capsule, nb::sig("def __dlpack__(self, **options: object) -> object"))
      .def(
          "__dlpack_device__", [](const HostTensor&) { return nb::make_tuple(kCpu, 0); },
          nb::sig("def __dlpack_device__(self) -> tuple[int, int]"))
      .def("__repr__", [](const HostTensor& tensor) {
        return fmt::format("HostTensor({}{})", name_of(tensor.dtype()), tensor.shape());
      });
  nb::class_<TensorSpec>(module, "TensorSpec", "What a program expects under one name.")
      .def_ro("name", &TensorSpec::name)
      .def_prop_ro("dtype", [](const TensorSpec& spec) { return name_of(spec.dtype); })
      .def_ro("shape", &TensorSpec::shape)
      .def("__repr__", [](const TensorSpec& spec) {
        return fmt::format("{}: {}{}", spec.name, name_of(spec.dtype), spec.shape);
      });
}

}  // namespace qfuse::python
