// Formats, and the ops that describe a fusion.
#include <nanobind/stl/variant.h>

#include "formats/format_flags.hpp"
#include "ir/type.hpp"
#include "python/bindings.hpp"

namespace qfuse::python {
namespace {

using Size = std::variant<std::int64_t, std::string>;
using Number = std::variant<Value, double>;
using Matrix = std::variant<Value, Quantized>;
using MaybeValue = std::optional<Value>;

template <class To, class From>
To from_any(const From& variant) {
  return std::visit([](const auto& content) { return To(content); }, variant);
}

Shape shape_from(const std::vector<Size>& sizes) {
  Shape shape;
  for (const Size& size : sizes) shape.push_back(from_any<Dim>(size));
  return shape;
}

template <class Handle>
std::vector<Size> sizes_of(const Handle& value) {
  std::vector<Size> sizes;
  for (const Dim& dim : value.shape()) {
    sizes.push_back(dim.is_fixed() ? Size(dim.constant) : Size(ir::describe(dim)));
  }
  return sizes;
}

using BinaryOp = Value (*)(const Operand&, const Operand&);

auto on_numbers(BinaryOp op) {
  return [op](const Number& a, const Number& b) {
    return op(from_any<Operand>(a), from_any<Operand>(b));
  };
}

void bind_values(nb::module_& module) {
  nb::class_<Value> value(module, "Value", "A tensor inside a fusion.");
  value.def_prop_ro("dtype", [](const Value& x) { return name_of(x.dtype()); })
      .def_prop_ro("shape", sizes_of<Value>)
      .def("__neg__", [](const Value& x) { return -x; });
  const auto add_operator = [&](const char* name, const char* reflected, BinaryOp op) {
    value.def(
        name, [op](const Value& a, const Number& b) { return on_numbers(op)(a, b); },
        nb::is_operator());
    value.def(
        reflected, [op](const Value& b, double a) { return op(a, b); }, nb::is_operator());
  };
  add_operator("__add__", "__radd__", operator+);
  add_operator("__sub__", "__rsub__", operator-);
  add_operator("__mul__", "__rmul__", operator*);
  add_operator("__truediv__", "__rtruediv__", operator/);

  nb::class_<Quantized>(module, "Quantized", "A quantized tensor inside a fusion.")
      .def_prop_ro("format", &Quantized::format)
      .def_prop_ro("shape", sizes_of<Quantized>);
}

void bind_fusion(nb::module_& module) {
  nb::class_<Fusion>(module, "Fusion", "A graph of ops, each checked as it is added.")
      .def(nb::init())
      .def(
          "input",
          [](Fusion& f, std::string name, Format format, const std::vector<Size>& shape,
             const MaybeValue& global_scale) {
            return f.input(std::move(name), format, shape_from(shape), global_scale);
          },
          "name"_a, "format"_a, "shape"_a, "global_scale"_a = nb::none())
      .def("input", weight_input, "name"_a, "type"_a)
      .def(
          "input",
          [](Fusion& f, std::string name, nb::handle dtype, const std::vector<Size>& shape) {
            return f.input(std::move(name), dtype_from(dtype), shape_from(shape));
          },
          "name"_a, "dtype"_a, "shape"_a)
      .def("constant", &Fusion::constant, "value"_a)
      .def(
          "output",
          [](Fusion& f, const std::string& name, const Matrix& value) {
            std::visit([&](const auto& content) { f.output(name, content); }, value);
          },
          "name"_a, "value"_a)
      .def("to_json", &Fusion::to_json)
      .def_static("from_json", &Fusion::from_json, "text"_a)
      .def("__str__", &Fusion::to_string);
}

void bind_float_ops(nb::module_& module) {
  using UnaryOp = Value (*)(const Value&);
  const std::initializer_list<std::pair<const char*, UnaryOp>> unary{
      {"abs", abs},         {"relu", relu},           {"exp", exp},         {"tanh", tanh},
      {"sqrt", sqrt},       {"rsqrt", rsqrt},         {"sigmoid", sigmoid}, {"silu", silu},
      {"gelu", gelu},       {"gelu_tanh", gelu_tanh}, {"row_sum", row_sum}, {"row_mean", row_mean},
      {"row_max", row_max}, {"row_min", row_min}};
  for (const auto& [name, op] : unary) module.def(name, op, "x"_a);
  module.def("maximum", on_numbers(maximum), "a"_a, "b"_a);
  module.def("minimum", on_numbers(minimum), "a"_a, "b"_a);
  module.def(
      "cast", [](const Value& x, nb::handle dtype) { return cast(x, dtype_from(dtype)); }, "x"_a,
      "dtype"_a);
  module.def("rms_norm", rms_norm, "x"_a, "weight"_a, "epsilon"_a = 1e-6);
  module.def("slice", nb::overload_cast<const Value&, std::int64_t, std::int64_t>(slice), "x"_a,
             "begin"_a, "end"_a);
  module.def("split", split, "x"_a, "parts"_a);
  module.def("gather", gather, "x"_a, "indices"_a);
  module.def("gather_columns", gather_columns, "x"_a, "indices"_a);
}

void bind_quantizing_ops(nb::module_& module) {
  module.def(
      "quantize",
      [](const Value& x, Format format, const MaybeValue& global_scale, const MaybeValue& offset) {
        return quantize(x, format, {global_scale, offset});
      },
      "x"_a, "format"_a, "global_scale"_a = nb::none(), "nested_offset"_a = nb::none());
  module.def(
      "dequantize",
      [](const Quantized& x, nb::handle dtype) { return dequantize(x, dtype_from(dtype)); }, "x"_a,
      "dtype"_a);
  module.def(
      "grouped_block_quantize",
      [](const Value& x, Format format, const Value& offsets, const MaybeValue& global_scale,
         const MaybeValue& output_offsets, std::string_view convention) {
        return grouped_block_quantize(
            x, format, offsets,
            {global_scale, output_offsets, offset_convention_named(convention)});
      },
      "x"_a, "format"_a, "offsets"_a, "global_scale"_a = nb::none(),
      "output_offsets"_a = nb::none(), "convention"_a = "starts");
  module.def(
      "grouped_input",
      [](std::string name, Format format, const std::vector<Size>& shape, const Value& offsets,
         const MaybeValue& global_scale, const MaybeValue& output_offsets,
         std::string_view convention) {
        return grouped_input(std::move(name), format, shape_from(shape), offsets,
                             {global_scale, output_offsets, offset_convention_named(convention)});
      },
      "name"_a, "format"_a, "shape"_a, "offsets"_a, "global_scale"_a = nb::none(),
      "output_offsets"_a = nb::none(), "convention"_a = "starts");
  module.def(
      "preprocess_grouped_scales",
      [](const Value& scales, const Value& offsets, const MaybeValue& output_offsets,
         std::string_view convention) {
        return preprocess_grouped_scales(scales, offsets, output_offsets,
                                         offset_convention_named(convention));
      },
      "scales"_a, "offsets"_a, "output_offsets"_a = nb::none(), "convention"_a = "starts");
}

void bind_matmuls(nb::module_& module) {
  module.def(
      "matmul",
      [](const Matrix& x, const Matrix& weight, nb::handle dtype) {
        return matmul(from_any<Factor>(x), from_any<Factor>(weight), optional_dtype_from(dtype));
      },
      "x"_a, "weight"_a, "dtype"_a = nb::none(),
      "x [..., K] times the transpose of weight [N, K].");
  module.def(
      "grouped_matmul",
      [](const Matrix& x, const Matrix& weight, const Value& offsets, const MaybeValue& bias,
         nb::handle dtype, std::optional<std::string_view> convention) {
        GroupedMatmulOptions options{bias, optional_dtype_from(dtype)};
        if (convention) options.convention = offset_convention_named(*convention);
        return grouped_matmul(from_any<Factor>(x), from_any<Factor>(weight), offsets, options);
      },
      "x"_a, "weight"_a, "offsets"_a, "bias"_a = nb::none(), "dtype"_a = nb::none(),
      "convention"_a = nb::none(),
      "Each group of the rows of x [M, K] times the transpose of its matrix in weight [E, N, K].");
}

}  // namespace

void bind_formats(nb::module_& module) {
  module.attr("WHOLE_ROW") = kWholeRow;
  nb::class_<Format>(module, "Format",
                     "nf4, fp4, nvfp4, mxfp4, mxfp8, int4 or int2, and its variant.")
      .def(
          "__init__",
          [](Format* self, std::string_view name, std::optional<int> block, std::string_view layout,
             std::string_view rule, bool nested, bool symmetric, bool float_zeros,
             nb::handle scale_dtype) {
            const FormatFlags flags{block,
                                    std::string(layout),
                                    std::string(rule),
                                    nested,
                                    symmetric,
                                    float_zeros,
                                    optional_dtype_from(scale_dtype)};
            new (self) Format(flags.applied_to(name));
          },
          "name"_a, "block"_a = nb::none(), nb::kw_only(), "scale_layout"_a = "linear",
          "scale_rule"_a = "round-up", "nested"_a = false, "symmetric"_a = false,
          "float_zero_points"_a = false, "scale_dtype"_a = nb::none())
      .def_prop_ro("name", [](Format format) { return name_of(format.kind); })
      .def_ro("block", &Format::block)
      .def_ro("nested", &Format::nested)
      .def_ro("symmetric", &Format::symmetric)
      .def(
          "__eq__", [](Format a, Format b) { return a == b; }, nb::is_operator(),
          nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](Format format) { return nb::hash(nb::cast(describe(format))); })
      .def("__repr__", [](Format format) { return describe(format); });
}

void bind_fusions(nb::module_& module) {
  bind_values(module);
  bind_fusion(module);
  bind_float_ops(module);
  bind_quantizing_ops(module);
  bind_matmuls(module);
}

}  // namespace qfuse::python
