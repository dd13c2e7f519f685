#include "python/bindings.hpp"

namespace {

// A message may quote bytes that are not UTF-8.
void raise_error(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const qfuse::Error& error) {
    PyErr_Format(static_cast<PyObject*>(type), "%s", error.what());
  }
}

}  // namespace

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace qfuse::python;
  nb::set_leak_warnings(false);  // frameworks keep their caches past the exit
  module.attr("VERSION") = QFUSE_VERSION;
  const nb::exception<qfuse::Error> error(module, "Error", PyExc_RuntimeError);
  nb::register_exception_translator(raise_error, error.ptr());
  bind_formats(module);
  bind_host_tensors(module);
  bind_weights(module);
  bind_fusions(module);
  bind_programs(module);
  bind_checkpoints(module);
}
