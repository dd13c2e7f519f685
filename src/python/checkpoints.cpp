// Weights, and the files that hold them.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>

#include "convert/selection.hpp"
#include "formats/formats.hpp"
#include "python/arrays.hpp"
#include "support/fail.hpp"

namespace qfuse::python {
namespace {

using Names = std::vector<std::string>;
using Path = std::filesystem::path;

void bind_weight_type(nb::module_& module) {
  nb::class_<WeightType>(module, "WeightType", "All that a fusion must know of a weight.")
      .def(
          "__init__",
          [](WeightType* self, Format format, Extents shape, nb::handle dtype, bool reordered) {
            const DType source = dtype_from(dtype);
            new (self) WeightType{for_source(format, source), std::move(shape), source, reordered};
          },
          "format"_a, "shape"_a, "dtype"_a = "bf16", "reordered"_a = false)
      .def_ro("format", &WeightType::format)
      .def_ro("shape", &WeightType::shape)
      .def_prop_ro("dtype", [](const WeightType& type) { return name_of(type.dtype); })
      .def_ro("reordered", &WeightType::reordered)
      .def("parts", &WeightType::parts)
      .def("to_json", &WeightType::to_json)
      .def_static("from_json", &WeightType::from_json, "text"_a)
      .def("__eq__", &WeightType::operator==, nb::is_operator(),
           nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](const WeightType& type) { return nb::hash(nb::cast(type.to_json())); })
      .def("__repr__", &WeightType::to_json);
}

// For each weight, nothing or the reason to leave it in floats.
std::map<std::string, std::optional<std::string>> select_weights(
    const std::map<std::string, Extents>& shapes, Format format, const Names& include,
    const Names& exclude) {
  Names names;
  for (const auto& item : shapes) names.push_back(item.first);
  const convert::Selection selection(include, exclude, names);
  std::map<std::string, std::optional<std::string>> reasons;
  for (const auto& [name, shape] : shapes) {
    const std::optional<std::string> reason = selection.why_unwanted(name);
    reasons[name] = reason ? reason : convert::why_unfit(format, shape);
  }
  return reasons;
}

}  // namespace

void bind_weights(nb::module_& module) {
  bind_weight_type(module);
  nb::class_<Weight>(module, "Weight", "A quantized weight on the CPU, whichever tool made it.")
      .def(
          "__init__",
          [](Weight* self, const WeightType& type, const NamedArrays& parts) {
            Arrays holder;
            HostTensors tensors = borrow(parts, holder);
            for (auto& item : tensors) item.second.bytes();  // makes them its own
            new (self) Weight(type, std::move(tensors));
          },
          "type"_a, "parts"_a)
      .def_ro("type", &Weight::type)
      .def_ro("parts", &Weight::parts)
      .def("named", &Weight::named, "name"_a, "The parts, as the inputs of a weight of this name.")
      .def(
          "dequantize",
          [](const Weight& weight, nb::handle dtype) {
            const std::optional<DType> wanted = optional_dtype_from(dtype);
            const nb::gil_scoped_release released;
            return dequantize(weight, wanted);
          },
          "dtype"_a = nb::none())
      .def(
          "slice",
          [](const Weight& weight, std::string_view axis, std::int64_t begin, std::int64_t end) {
            if (axis != "n" && axis != "k") fail("unknown axis '{}'; allowed: n, k", axis);
            return slice(weight, axis == "n" ? Axis::N : Axis::K, begin, end);
          },
          "axis"_a, "begin"_a, "end"_a, WithoutGil());
  module.def(
      "stack",
      [](const std::vector<Weight>& matrices, int per_expert) {
        return stack(matrices, per_expert);
      },
      "matrices"_a, "per_expert"_a = 1, WithoutGil());
  module.def("_select_weights", select_weights, "shapes"_a, "format"_a, "include"_a, "exclude"_a);
}

void bind_checkpoints(nb::module_& module) {
  nb::class_<Checkpoint>(module, "Checkpoint",
                         "A .safetensors file, or a Hugging Face model folder.")
      .def(nb::init<const Path&>(), "path"_a)
      .def("weights", &Checkpoint::weights)
      .def("weight", &Checkpoint::weight, "name"_a, WithoutGil())
      .def("tensors", &Checkpoint::tensors)
      .def("tensor", &Checkpoint::tensor, "name"_a, WithoutGil());
  nb::class_<ConvertReport>(module, "ConvertReport")
      .def_ro("device", &ConvertReport::device)
      .def_ro("converted", &ConvertReport::converted)
      .def_ro("copied", &ConvertReport::copied)
      .def_ro("input_bytes", &ConvertReport::input_bytes)
      .def_ro("output_bytes", &ConvertReport::output_bytes)
      .def_ro("skipped", &ConvertReport::skipped)
      .def_ro("errors", &ConvertReport::errors)
      .def_ro("notes", &ConvertReport::notes);
  module.def(
      "quantize_checkpoint",
      [](const Path& input, const Path& output, Format format, const std::string& device,
         const Names& include, const Names& exclude, bool fit_block) {
        return quantize_checkpoint(input, output, format, {device, include, exclude, fit_block});
      },
      "input"_a, "output"_a, "format"_a, nb::kw_only(), "device"_a = "", "include"_a = Names(),
      "exclude"_a = Names(), "fit_block"_a = false, WithoutGil());
  module.def(
      "dequantize_checkpoint",
      [](const Path& input, const Path& output, const std::string& device) {
        return dequantize_checkpoint(input, output, {device});
      },
      "input"_a, "output"_a, nb::kw_only(), "device"_a = "", WithoutGil());
}

}  // namespace qfuse::python
