#include "runtime/executor.hpp"

#include "formats/faults.hpp"
#include "runtime/launch.hpp"
#include "runtime/native_check.hpp"
#include "runtime/tensor_map.hpp"
#include "support/parallel.hpp"

namespace qfuse::runtime {
namespace {

struct ArgumentPacker {
  const MemoryMap& memory;
  const Sizes& sizes;
  const plan::Work& work;
  const device::Fault* status;
  std::uint64_t* next;

  void operator()(ir::Buffer buffer) { *next++ = memory.address_of(buffer); }
  void operator()(const std::string& symbol) { *next++ = sizes.at(symbol); }
  void operator()(codegen::RowGap gap) { *next++ = memory.row_gap_of(gap.input); }

  void operator()(codegen::Special special) {
    const std::int64_t count =
        special == codegen::Special::ElementCount ? work.elements : work.rows;
    *next++ = special == codegen::Special::StatusWord ? address_of(status) : count;
  }

  void operator()(const codegen::TensorMap& map) {
    encode_tensor_map(next, map, memory, work.rows);
    next += codegen::kTensorMapWords;
  }
};

std::optional<std::string> unmet_need(const plan::KernelPlan& kernel,
                                      const plan::Architecture& arch) {
  const auto* const large = std::get_if<plan::LargeTile>(&kernel.tile);
  if (large != nullptr && large->wgmma != 0 && !arch.has_wgmma()) return "wgmma";
  if (const auto* const tile = std::get_if<plan::Tcgen05Tile>(&kernel.tile)) {
    if (!arch.has_tcgen05()) return "tcgen05";
    if (tile->mma_k == device::kLongMmaK && !arch.has_long_fp4_mma()) return "products of K = 96";
  }
  if (kernel.needs_sm90 && !arch.has_clusters()) return "features of sm_90";
  if (kernel.shared_bytes <= arch.shared_bytes_each(1)) return {};
  return fmt::format("{} bytes of shared memory", kernel.shared_bytes);
}

}  // namespace

void refuse_capture(CUstream stream, const Sizes& sizes) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().StreamIsCapturing(stream, &status), "asking whether the stream is captured");
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) {
    fail("kernels cannot be loaded during stream capture; call prepare({}) before it", sizes);
  }
}

Executor::Executor(const plan::Planner& planner)
    : planner_(planner),
      device_(Device::get(planner.target().options.device)),
      status_(device_.new_status_word()),
      dependent_launch_(planner.target().options.dependent_launch &&
                        device_.architecture().has_clusters()),
      smallest_(planner.smallest()) {}

const Executor::Kernels& Executor::kernels_for(const Sizes& sizes) const {
  const plan::PlannedGraph& planned = planner_.at(sizes);
  if (&planned == &smallest_.planned) return smallest_;
  return others_.get(&planned, [&]() -> const plan::PlannedGraph& { return planned; });
}

Executor::LoadedKernel Executor::load(const plan::PlannedGraph& planned, std::size_t segment,
                                      int size_class) const {
  plan::KernelPlan kernel = planned.plan_kernel(segment, size_class);
  if (const std::optional<std::string> need = unmet_need(kernel, device_.architecture())) {
    fail("{} is planned for {}, with {}; the {} cannot run that, so leave the architecture out",
         kernel.name, planner_.target().arch.name, *need, device_.name());
  }
  kernel.native_conversions = kernel.native_conversions && passes_native_check(device_);
  if (!planned.segmentation.temporaries.empty()) device_.pool();
  codegen::KernelSource source = codegen::generate_shared_kernel(planned.graph, kernel);
  CUfunction function =
      device_.load(codegen::translation_unit(source), source.name, kernel.shared_bytes);
  return {std::move(kernel), std::move(source.arguments), function};
}

std::vector<Executor::Step> Executor::steps_for(const Kernels& kernels, const Sizes& sizes,
                                                std::optional<CUstream> stream) const {
  const plan::PlannedGraph& planned = kernels.planned;
  std::vector<Step> steps;
  steps.reserve(kernels.ready.size());
  std::vector<std::size_t> missing;
  for (std::size_t i = 0; i < kernels.ready.size(); ++i) {
    const plan::Work work = work_of(planned.graph, planned.segmentation.segments[i], sizes);
    steps.push_back({kernels.ready[i][work.size_class], work, {}});
    if (steps.back().kernel == nullptr) missing.push_back(i);
  }
  if (!missing.empty()) {
    if (stream) refuse_capture(*stream, sizes);
    run_together(missing.size(), [&](std::size_t number) {
      const std::size_t i = missing[number];
      const int size_class = steps[i].work.size_class;
      kernels.ready[i][size_class] = steps[i].kernel =
          &kernels.loaded.get({i, size_class}, [&] { return load(planned, i, size_class); });
    });
  }
  for (Step& step : steps) step.shape = launch_shape(planned.graph, step.kernel->plan, step.work);
  return steps;
}

void Executor::prepare(const Sizes& sizes) const {
  steps_for(kernels_for(sizes), sizes, std::nullopt);
}

void Executor::check() const {
  const std::atomic_ref<device::Fault> status(*status_);
  if (status.load() != device::Fault::None) throw_if_faulty(status.exchange(device::Fault::None));
}

void Executor::run(const ir::Binding& binding, CUstream stream, Workspace workspace) const {
  check();
  const Kernels& kernels = kernels_for(binding.sizes);
  const plan::PlannedGraph& planned = kernels.planned;
  MemoryMap memory(planned.graph, binding);
  const std::vector<plan::Temporary>& temporaries = planned.segmentation.temporaries;
  const std::size_t needed = workspace_bytes(planned.graph, temporaries, binding.sizes);
  if (workspace.data != nullptr) memory.check_workspace(workspace, needed);

  const DeviceScope scope(device_);
  const std::vector<Step> steps = steps_for(kernels, binding.sizes, stream);
  std::optional<StreamAllocation> allocation;
  if (workspace.data == nullptr && needed > 0) {
    workspace.data = allocation.emplace(device_, needed, stream).data();
  }
  memory.place_temporaries(temporaries, workspace.data);
  for (const Step& step : steps) launch_step(step, memory, binding.sizes, stream);
}

void Executor::launch_step(const Step& step, const MemoryMap& memory, const Sizes& sizes,
                           CUstream stream) const {
  if (step.shape.blocks == 0) return;
  alignas(CUtensorMap) std::array<std::uint64_t, codegen::kMaxArgumentWords> words;
  ArgumentPacker packer{memory, sizes, step.work, status_, words.data()};
  for (const codegen::Argument& argument : step.kernel->arguments) std::visit(packer, argument);
  launch(step.kernel->function, step.shape, words.data(), stream, dependent_launch_);
}

}  // namespace qfuse::runtime
