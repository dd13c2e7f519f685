#include <algorithm>
#include <numeric>
#include <random>

#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "formats/offsets.hpp"
#include "ir/binding.hpp"
#include "layout/swizzle.cuh"
#include "support/once_map.hpp"
#include "testing/samples.hpp"

namespace qfuse::testing {
namespace {

constexpr float kGlobalScale = 64;

// Drawing numbers would take longer than timing a kernel, so a prime number of them is repeated.
HostTensor repeating_random(const TensorSpec& spec, std::uint32_t seed) {
  constexpr std::int64_t kPeriod = 4'194'301;
  if (element_count(spec.shape) < kPeriod) return random_tensor(spec.dtype, spec.shape, seed);
  static OnceMap<std::pair<DType, std::uint32_t>, HostTensor> drawn;
  const std::span<const std::byte> period =
      drawn.get({spec.dtype, seed}, [&] { return random_tensor(spec.dtype, {kPeriod}, seed); })
          .bytes();
  HostTensor tensor(spec.dtype, spec.shape);
  for (std::size_t done = 0; done < tensor.bytes().size(); done += period.size()) {
    std::copy_n(period.begin(), std::min(period.size(), tensor.bytes().size() - done),
                &tensor.bytes()[done]);
  }
  return tensor;
}

// The bits to keep of a random byte, and those to set, so that it is a usual finite code or scale.
std::pair<int, int> usual_bits(Part part, Format format) {
  if (part == Part::ZeroPoints) return {(1 << info(format).bits) - 1, 0};
  if (part == Part::Data) return {format.kind == FormatKind::MXFP8 ? 0xFE : 0xFF, 0};
  if (info(format).family == Family::Mx) return {0x03, 0x78};
  return {format.nested ? 0xFF : 0x3F, 0};
}

class Sampler {
 public:
  Sampler(const ir::Graph& graph, const Sizes& sizes) : graph_(graph), sizes_(sizes) {}

  HostTensor sample(const TensorSpec& spec, ir::Buffer buffer, std::uint32_t seed) const {
    const ir::NodeId id = buffer.node;
    for (ir::NodeId user = id + 1; user < graph_.size(); ++user) {
      const ir::Node& node = graph_[user];
      if (node.global_scale == id) {
        return HostTensor::from_floats(DType::F32, spec.shape,
                                       std::vector(element_count(spec.shape), kGlobalScale));
      }
      if (node.offsets == id || node.output_offsets == id) return offsets(node, node.offsets != id);
      if (is_view(node.op) && node.op != ir::Op::Slice && node.operands[1] == id)
        return indices(node, seed);
    }
    HostTensor tensor = spec.dtype == DType::I32 ? HostTensor(spec.dtype, spec.shape)
                                                 : repeating_random(spec, seed);
    if (const std::optional<Format>& format = graph_[id].type.format;
        format && spec.dtype == DType::U8) {
      const auto [kept, set] = usual_bits(buffer.part, *format);
      for (std::byte& byte : tensor.bytes()) byte = (byte & std::byte(kept)) | std::byte(set);
    }
    return tensor;
  }

 private:
  std::int64_t rows_of(const ir::Node& node) const {
    return ir::resolve(node.type.shape[0], sizes_);
  }

  HostTensor offsets(const ir::Node& node, bool padded) const {
    const std::int64_t rows = rows_of(node.operands.empty() ? node : graph_[node.operands[0]]);
    // Output offsets must follow from the same draw, so both take the seed of the offsets.
    const std::vector<ir::Port>& ports = graph_.input_ports();
    const auto seed =
        std::ranges::find(ports, ir::Buffer{*node.offsets}, &ir::Port::buffer) - ports.begin();
    std::vector<std::int32_t> bounds = random_offsets(rows, graph_.group_count(node), seed);
    bounds.push_back(static_cast<std::int32_t>(rows));
    if (padded) {
      std::adjacent_difference(bounds.begin(), bounds.end(), bounds.begin());
      for (std::int32_t& size : bounds) size = device::round_up(size, device::kAtomRows);
      std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
    }
    const ConventionInfo& lists = info(node.convention);
    return HostTensor::from_ints(
        {bounds.begin() + (lists.lists_first ? 0 : 1), bounds.end() - (lists.lists_last ? 0 : 1)});
  }

  HostTensor indices(const ir::Node& gather, std::uint32_t seed) const {
    const auto extent = [&](const ir::Node& node) {
      return gather.op == ir::Op::Gather ? rows_of(node) : node.type.shape.back().constant;
    };
    const std::int64_t sources = std::max<std::int64_t>(extent(graph_[gather.operands[0]]), 1);
    std::vector<std::int32_t> rows(extent(gather));
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = static_cast<std::int32_t>(i % sources);
    std::ranges::shuffle(rows, std::mt19937(seed));
    return HostTensor::from_ints(rows);
  }

  const ir::Graph& graph_;
  const Sizes& sizes_;
};

}  // namespace

void add_sample_inputs(HostTensors& inputs, const Fusion& fusion, const Sizes& sizes) {
  const ir::Graph& graph = fusion.graph();
  const std::vector<TensorSpec> specs = ir::specs_of(graph, graph.input_ports(), sizes);
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (inputs.contains(specs[i].name)) continue;
    inputs.emplace(
        specs[i].name,
        Sampler(graph, sizes).sample(specs[i], graph.input_ports()[i].buffer, inputs.size()));
  }
}

}  // namespace qfuse::testing
