#include "experts.hpp"

#include <cmath>
#include <random>

#include "../examples/moe_layer.hpp"
#include "ir/binding.hpp"

namespace qfuse::bench {
namespace {

MoeLayer layer_of(const Cell& cell) {
  const std::int64_t choices = cell.op == "moe-top8" ? 8 : 1;
  return {cell.groups, std::min(choices, cell.groups), cell.k, cell.n, cell.format};
}

std::vector<std::int32_t> chosen_experts(const Cell& cell) {
  std::vector<std::int32_t> all(cell.groups);
  std::iota(all.begin(), all.end(), 0);
  std::mt19937 engine(1);
  std::vector<std::int32_t> chosen;
  for (std::int64_t token = 0; token < cell.m; ++token) {
    std::ranges::sample(all, std::back_inserter(chosen), layer_of(cell).choices, engine);
  }
  return chosen;
}

// Some of the equal slices of a tensor.
HostTensor slices(const HostTensor& whole, std::int64_t count, const TensorSpec& spec,
                  std::span<const std::int32_t> taken) {
  HostTensor part(spec.dtype, spec.shape);
  const std::size_t size = whole.bytes().size() / count;
  for (std::size_t i = 0; i < taken.size(); ++i) {
    std::ranges::copy(whole.bytes().subspan(taken[i] * size, size), &part.bytes()[i * size]);
  }
  return part;
}

// Through a layer of only that token's experts.
HostTensor expected_of_token(const Cell& cell, const HostTensors& inputs, std::int32_t token) {
  MoeLayer layer = layer_of(cell);
  const std::vector<std::int32_t> all = chosen_experts(cell);
  const auto experts = std::span(all).subspan(token * layer.choices, layer.choices);
  layer.experts = layer.choices;
  std::vector<std::int32_t> in_order(layer.choices);
  std::iota(in_order.begin(), in_order.end(), 0);
  HostTensors small = layer.routing(in_order);
  const Fusion fusion = layer.fusion(1, layer.choices);
  for (const TensorSpec& spec : ir::specs_of(fusion.graph(), fusion.graph().input_ports(), {})) {
    const HostTensor& whole = inputs.at(spec.name);
    if (whole.shape() == Extents{1}) {
      small.emplace(spec.name, whole);
    } else if (spec.name == "x" || spec.name == "shares") {
      small[spec.name] = slices(whole, cell.m, spec, {&token, 1});
    } else if (!small.contains(spec.name)) {
      small[spec.name] = slices(whole, cell.groups, spec, experts);
    }
  }
  return evaluate(fusion, small).at("y");
}

}  // namespace

Fusion experts_fusion(const Cell& cell) {
  const MoeLayer layer = layer_of(cell);
  return layer.fusion(cell.m, cell.m * layer.choices);
}

HostTensors random_routing(const Cell& cell) {
  return layer_of(cell).routing(chosen_experts(cell));
}

double experts_error(const Cell& cell, const HostTensors& inputs, const HostTensor& y) {
  const auto error_of = [&](std::int32_t token) {
    return relative_rms_error(slices(y, cell.m, {"y", y.dtype(), {1, cell.k}}, {&token, 1}),
                              expected_of_token(cell, inputs, token));
  };
  return std::hypot(error_of(0), error_of(static_cast<std::int32_t>(cell.m - 1))) / std::sqrt(2);
}

}  // namespace qfuse::bench
