#include "python/bindings.hpp"

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace qfuse::python;
  nb::set_leak_warnings(false);  // frameworks keep their caches past the exit
  module.attr("VERSION") = QFUSE_VERSION;
  nb::exception<qfuse::Error>(module, "Error", PyExc_RuntimeError);  // NOLINT(bugprone-*)
  bind_formats(module);
  bind_host_tensors(module);
  bind_weights(module);
  bind_fusions(module);
  bind_programs(module);
  bind_checkpoints(module);
}
