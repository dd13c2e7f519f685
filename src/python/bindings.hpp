#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "qfuse/qfuse.hpp"

namespace qfuse::python {

namespace nb = nanobind;
using namespace nb::literals;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

// From "bf16", or from the dtype of any framework.
DType dtype_from(nb::handle dtype);
std::optional<DType> optional_dtype_from(nb::handle dtype);

void bind_formats(nb::module_& module);
void bind_fusions(nb::module_& module);
void bind_host_tensors(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_weights(nb::module_& module);
void bind_checkpoints(nb::module_& module);

}  // namespace qfuse::python
