#include <algorithm>
#include <cmath>

#include "qfuse/reference.hpp"
#include "support/fail.hpp"
#include "testing/samples.hpp"
#include "tune/trial.hpp"

namespace qfuse::tune {
namespace {

class Extractor {
 public:
  Extractor(const ir::Graph& graph, const plan::Segment& segment, const Sizes& sizes)
      : graph_(graph), segment_(segment), sizes_(sizes) {}

  Sample extract(ir::Graph& kernel) {
    std::vector<ir::NodeId> results = segment_.stored;
    if (segment_.anchor) results.push_back(*segment_.anchor);
    for (const ir::NodeId id : results)
      kernel.add_output(fmt::format("out{}", id), copy(id, kernel));
    return {used_sizes_, {}, {}};
  }

 private:
  ir::NodeId copy(ir::NodeId id, ir::Graph& kernel) {
    if (copies_.contains(id)) return copies_[id];
    ir::Node node = graph_[id];
    if (node.op != ir::Op::Constant && id != segment_.anchor &&
        !std::ranges::binary_search(segment_.computed, id)) {
      const ir::Node source =
          std::exchange(node, {.type = node.type, .name = fmt::format("in{}", id)});
      if (source.type.format) {
        node.global_scale = source.global_scale;
        node.offsets = source.offsets;
        node.output_offsets = source.output_offsets;
        node.convention = source.convention;
      }
      for (const Dim& dim : node.type.shape) {
        if (!dim.is_fixed()) used_sizes_[dim.symbol] = sizes_.at(dim.symbol);
      }
    }
    node =
        with_operands(std::move(node), [&](ir::NodeId operand) { return copy(operand, kernel); });
    return copies_[id] = kernel.add(std::move(node));
  }

  const ir::Graph& graph_;
  const plan::Segment& segment_;
  const Sizes& sizes_;
  std::map<ir::NodeId, ir::NodeId> copies_;
  Sizes used_sizes_;
};

// The last bit of an exponential or a reciprocal may differ from the CPU's, and may move a code.
double share_that_differs(const HostTensor& actual, const HostTensor& expected) {
  constexpr float kLastBits = 0x1p-6F;
  if (actual == expected) return 0;
  const auto share = [](const auto& got, const auto& wanted, auto agree) {
    std::size_t count = 0;
    for (std::size_t i = 0; i < got.size(); ++i) count += agree(got[i], wanted[i]) ? 0 : 1;
    return static_cast<double>(count) / static_cast<double>(got.size());
  };
  if (!is_float(actual.dtype())) return share(actual.bytes(), expected.bytes(), std::equal_to{});
  return share(actual.to_floats(), expected.to_floats(), [](float a, float b) {
    return a == b || (std::isnan(a) && std::isnan(b)) ||
           std::abs(a - b) <= kLastBits * std::abs(b) + 1e-6F;
  });
}

// All tiles give the same bytes, so only the first that passes gets any tolerance.
struct Expectation {
  HostTensors expected;
  std::optional<double> first_error{};

  double operator()(const HostTensors& results) {
    constexpr double kAllowedShare = 0.001;
    if (first_error && results != expected)
      fail("wrong result: its bytes differ from the default's");
    if (first_error) return *first_error;
    double worst = 0;
    for (const auto& [name, tensor] : expected) {
      worst = std::max(worst, share_that_differs(results.at(name), tensor));
    }
    if (worst > kAllowedShare) fail("wrong result: {:.2g} of an output's elements differ", worst);
    expected = results;
    return first_error.emplace(worst);
  }
};

}  // namespace

Trial rowwise_trial(const ir::Graph& graph, const plan::Segment& segment, const Sizes& sizes) {
  ir::Graph kernel;
  Sample sample = Extractor(graph, segment, sizes).extract(kernel);
  const Fusion fusion(std::move(kernel));
  testing::add_sample_inputs(sample.patterns, fusion, sample.sizes);
  sample.judge = Expectation{evaluate(fusion, sample.patterns, sample.sizes)};
  return {fusion, {std::move(sample)}};
}

}  // namespace qfuse::tune
