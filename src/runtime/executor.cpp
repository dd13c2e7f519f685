#include "runtime/executor.hpp"

#include "formats/faults.hpp"
#include "runtime/launch.hpp"
#include "runtime/tensor_map.hpp"

namespace qfuse::runtime {
namespace {

// Freed in stream order, so it lasts for the launches before it, in a graph too.
class StreamAllocation {
 public:
  StreamAllocation(const Device& device, std::size_t bytes, CUstream stream) : stream_(stream) {
    const CUresult result = driver().MemAllocFromPoolAsync(&address_, bytes, device.pool(), stream);
    if (result != CUDA_SUCCESS)
      check(result, fmt::format("allocating a workspace of {} bytes", bytes));
  }
  StreamAllocation(const StreamAllocation&) = delete;
  StreamAllocation& operator=(const StreamAllocation&) = delete;
  ~StreamAllocation() { driver().MemFreeAsync(address_, stream_); }

  void* data() const { return pointer_to(address_); }

 private:
  CUdeviceptr address_ = 0;
  CUstream stream_;
};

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

}  // namespace

void refuse_capture(CUstream stream, const Sizes& sizes) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().StreamIsCapturing(stream, &status), "asking whether the stream is captured");
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) {
    fail("kernels cannot be loaded during stream capture; call prepare({}) before it", sizes);
  }
}

Executor::Executor(const PlannedGraph& planned)
    : planned_(planned),
      device_(Device::get(planned.options.device)),
      status_(device_.new_status_word()),
      dependent_launch_(planned.options.dependent_launch && device_.architecture().has_clusters()),
      ready_(planned.segmentation.segments.size()) {
  if (!planned.segmentation.temporaries.empty()) device_.pool();
}

const Executor::LoadedKernel& Executor::load(std::size_t segment, int size_class) const {
  return kernels_.get({segment, size_class}, [&] {
    plan::KernelPlan kernel = planned_.plan_kernel(segment, size_class);
    const plan::Architecture& actual = device_.architecture();
    if (kernel.needs_wgmma && !actual.has_wgmma()) {
      fail("{} is planned for {}, with wgmma, which the {} lacks; leave the architecture out",
           kernel.name, planned_.architecture.name, device_.name());
    }
    if (kernel.shared_bytes > actual.shared_bytes_each(1) ||
        (kernel.needs_sm90 && !actual.has_clusters())) {
      fail(
          "{} is planned for {}, with {} bytes of shared memory{}; the {} cannot "
          "run that, so leave the architecture out",
          kernel.name, planned_.architecture.name, kernel.shared_bytes,
          kernel.needs_sm90 ? " and features of sm_90" : "", device_.name());
    }
    codegen::KernelSource source = codegen::generate_kernel(planned_.graph, kernel);
    CUfunction function =
        device_.load(codegen::translation_unit({&source, 1}), kernel.name, kernel.shared_bytes);
    return LoadedKernel{std::move(kernel), std::move(source.arguments), function};
  });
}

std::vector<Executor::Step> Executor::steps_for(const Sizes& sizes,
                                                std::optional<CUstream> stream) const {
  std::vector<Step> steps;
  steps.reserve(ready_.size());
  for (std::size_t i = 0; i < ready_.size(); ++i) {
    const plan::Work work = work_of(planned_.graph, planned_.segmentation.segments[i], sizes);
    std::atomic<const LoadedKernel*>& slot = ready_[i][work.size_class];
    if (slot.load() == nullptr) {
      if (stream) refuse_capture(*stream, sizes);
      slot = &load(i, work.size_class);
    }
    const LoadedKernel* const kernel = slot;
    steps.push_back({kernel, work, launch_shape(planned_.graph, kernel->plan, work)});
  }
  return steps;
}

void Executor::prepare(const Sizes& sizes) const { steps_for(sizes, std::nullopt); }

void Executor::check() const {
  const std::atomic_ref<device::Fault> status(*status_);
  if (status.load() != device::Fault::None) throw_if_faulty(status.exchange(device::Fault::None));
}

void Executor::run(const ir::Binding& binding, CUstream stream, Workspace workspace) const {
  check();
  MemoryMap memory(planned_.graph, binding);
  const std::vector<ir::Buffer>& temporaries = planned_.segmentation.temporaries;
  const std::size_t needed = workspace_bytes(planned_.graph, temporaries, binding.sizes);
  if (workspace.data != nullptr) memory.check_workspace(workspace, needed);

  const DeviceScope scope(device_);
  const std::vector<Step> steps = steps_for(binding.sizes, stream);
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
