// Running a fusion on a framework's arrays.
#include <algorithm>

#include "formats/dtypes.hpp"
#include "ir/binding.hpp"
#include "ir/strides.hpp"
#include "python/arrays.hpp"
#include "support/fail.hpp"
#include "support/once_map.hpp"

namespace qfuse::python {
namespace {

// A fusion that runs wherever its arrays are.
class Function {
 public:
  explicit Function(const Fusion& fusion) : fusion_(fusion.graph()) {}

  void call(const nb::args& arguments) {
    const ir::Graph& graph = fusion_.graph();
    const std::size_t count = graph.input_ports().size() + graph.output_ports().size();
    if (arguments.size() != count) {
      fail("got {} arrays; the fusion has {} inputs and outputs", arguments.size(), count);
    }
    Arrays arrays;
    std::size_t next = 0;
    const auto take = [&](const std::vector<ir::Port>& ports, bool written, Tensors& tensors) {
      tensors.resize(ports.size());
      for (std::size_t i = 0; i < ports.size(); ++i) {
        arrays.view(ports[i].name, arguments[next++], written, tensors[i]);
        merge_rows(graph[ports[i].buffer.node].type, tensors[i]);
      }
    };
    thread_local Tensors inputs;
    thread_local Tensors outputs;
    take(graph.input_ports(), false, inputs);
    take(graph.output_ports(), true, outputs);
    const nb::gil_scoped_release released;
    if (const std::optional<int> gpu = arrays.gpu()) {
      programs_.get(*gpu, [&] { return compile(fusion_, {.device = gpu}); })
          .run(inputs, outputs, arrays.stream());
    } else {
      run_on_cpu(inputs, outputs);
    }
  }

  std::vector<TensorSpec> outputs(const Sizes& sizes) const {
    return ir::specs_of(fusion_.graph(), fusion_.graph().output_ports(), sizes);
  }

 private:
  // Lets [..., K] stand for [rows, K].
  static void merge_rows(const ir::Type& type, Tensor& tensor) {
    if (type.format || type.shape.size() != 2 || type.shape[0].is_fixed() || tensor.shape.empty())
      return;
    const std::optional<std::int64_t> gap = ir::row_gap(tensor);
    if (tensor.shape.size() == 2 || !gap) return;
    const std::int64_t columns = std::exchange(tensor.shape.back(), 1);
    tensor.shape = {element_count(tensor.shape), columns};
    if (gap != 0) tensor.strides = {columns + *gap, 1};
  }

  void run_on_cpu(const Tensors& inputs, const Tensors& outputs) const {
    const Sizes sizes = ir::bind(fusion_.graph(), inputs, &outputs).sizes;
    const HostTensors results = evaluate(fusion_, borrow(inputs), sizes);
    for (const Tensor& output : outputs) {
      std::ranges::copy(results.at(output.name).bytes(),
                        static_cast<std::byte*>(const_cast<void*>(output.data)));
    }
  }

  const Fusion fusion_;
  OnceMap<int, Program> programs_;
};

void run(const Program& program, const NamedArrays& inputs, const NamedArrays& outputs,
         std::optional<std::uintptr_t> stream, nb::handle workspace, const Sizes& sizes) {
  Arrays arrays(stream);
  const Tensors read = arrays.views(inputs);
  const Tensors written = arrays.views(outputs, true);
  Workspace memory;
  if (!workspace.is_none()) {
    const Tensor view = arrays.views({{"workspace", nb::borrow(workspace)}}, true)[0];
    if (ir::row_gap(view) != 0) fail("the workspace must be dense");
    memory = {const_cast<void*>(view.data), byte_count(view.dtype, view.shape)};
  }
  const nb::gil_scoped_release released;
  if (!arrays.gpu()) fail("the tensors are on the CPU; there, use evaluate or a Function");
  if (arrays.gpu() != program.device()) {
    fail("the tensors are on cuda:{}, but the program is for cuda:{}", *arrays.gpu(),
         program.device());
  }
  program.run(read, written, arrays.stream(), memory, sizes);
}

void bind_program(nb::module_& module) {
  const auto sizes = "sizes"_a = Sizes();
  nb::class_<Program>(module, "Program", "A fusion's kernels for one GPU.")
      .def("run", run, "inputs"_a, "outputs"_a, "stream"_a = nb::none(), "workspace"_a = nb::none(),
           sizes,
           "Launches on the framework's current stream, or on the one whose handle is given.")
      .def("prepare", &Program::prepare, sizes, WithoutGil())
      .def("fill_cache", &Program::fill_cache, "least"_a, "most"_a, WithoutGil())
      .def("check", &Program::check)
      .def("inputs", &Program::inputs, sizes)
      .def("outputs", &Program::outputs, sizes)
      .def("workspace_bytes", &Program::workspace_bytes, sizes)
      .def("plan", &Program::plan, sizes)
      .def("source", &Program::source, sizes)
      .def("generated_source", &Program::generated_source, sizes)
      .def("ptx", &Program::ptx, sizes, WithoutGil())
      .def(
          "cubin",
          [](const Program& program, const Sizes& given) {
            const std::string cubin = program.cubin(given);
            return nb::bytes(cubin.data(), cubin.size());
          },
          sizes);
  module.def(
      "compile",
      [](const Fusion& fusion, const std::string& arch, std::optional<int> device, bool fuse,
         bool dependent_launch, const std::string& matmul_strategy,
         const TileOverrides& matmul_tile, const TileOverrides& rowwise_tile,
         std::optional<int> sm_count, const std::optional<std::string>& tuned_for,
         bool native_instructions) {
        return compile(fusion, {arch, device, fuse, dependent_launch, matmul_strategy, matmul_tile,
                                rowwise_tile, sm_count, tuned_for, native_instructions});
      },
      "fusion"_a, nb::kw_only(), "arch"_a = "", "device"_a = nb::none(), "fuse"_a = true,
      "dependent_launch"_a = true, "matmul_strategy"_a = "", "matmul_tile"_a = TileOverrides(),
      "rowwise_tile"_a = TileOverrides(), "sm_count"_a = nb::none(), "tuned_for"_a = nb::none(),
      "native_instructions"_a = true);
}

}  // namespace

void bind_programs(nb::module_& module) {
  bind_program(module);
  module.def("why_no_gpu", why_no_gpu, "None if there is a GPU that qfuse can use.");
  module.def(
      "evaluate",
      [](const Fusion& fusion, const NamedArrays& inputs, const Sizes& sizes) {
        Arrays holder;
        const HostTensors tensors = borrow(inputs, holder);
        const Fusion own(fusion.graph());  // another thread may add to the caller's
        const nb::gil_scoped_release released;
        return evaluate(own, tensors, sizes);
      },
      "fusion"_a, "inputs"_a, "sizes"_a = Sizes(), "Runs a fusion on the CPU.");
  nb::class_<Function>(module, "Function", "A fusion that runs wherever its arrays are.")
      .def(nb::init<const Fusion&>(), "fusion"_a)
      .def("__call__", &Function::call, nb::sig("def __call__(self, *arrays: object) -> None"),
           "Takes the inputs and then the outputs, in the order in which they were added.")
      .def("outputs", &Function::outputs, "sizes"_a = Sizes());
}

}  // namespace qfuse::python
