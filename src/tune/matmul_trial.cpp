// x and the weights each repeat a few hundred rows. The CPU then has only those to multiply, and
// still knows every element of the result.
#include <cmath>
#include <mutex>
#include <numeric>

#include "formats/dispatch.hpp"
#include "formats/nested.cuh"
#include "layout/swizzle.cuh"
#include "qfuse/ops.hpp"
#include "qfuse/reference.hpp"
#include "reference/math.hpp"
#include "support/parallel.hpp"
#include "testing/samples.hpp"
#include "tune/trial.hpp"

namespace qfuse::tune {
namespace {

using plan::MatmulProblem;

constexpr std::array kWeightNames{"w", "twin"};

// No tile's height is a multiple of it, nor are `rows`. All parts of the format repeat after it.
std::int64_t period_of(const std::optional<Format>& format, std::int64_t k, std::int64_t rows) {
  std::int64_t unit = 1;
  if (format && format->layout != ScaleLayout::Linear) {
    unit = device::kAtomRows;
  } else if (format && !info(*format).blocks_stay_in_rows()) {
    const std::int64_t run =
        std::int64_t{format->block} * (format->nested ? device::Nesting::kBlock : 1);
    unit = run / std::gcd(run, k);
  }
  std::int64_t odd = std::max<std::int64_t>(3, device::kAtomRows / unit | 1);
  while (rows % (odd * unit) == 0) odd += 2;
  return odd * unit;
}

Extents weight_pattern_shape(const MatmulProblem& problem) {
  const std::int64_t matrices = std::max(problem.groups, 1);
  const bool is_padded = problem.groups > 0 && problem.format &&
                         problem.format->layout == ScaleLayout::Swizzled &&
                         problem.n % device::kAtomRows != 0;
  if (is_padded) return {std::min<std::int64_t>(matrices, 3), problem.n, problem.k};
  return {std::min(period_of(problem.format, problem.k, problem.n), matrices * problem.n),
          problem.k};
}

// Neighbouring blocks differ in scale, so that a wrong one shows.
HostTensor uneven_floats(const Extents& shape, std::uint32_t seed, bool has_positive_rows) {
  HostTensor tensor = testing::random_tensor(DType::F32, shape, seed, 0.25F);
  const std::span<float> values = elements_of<float>(tensor.bytes());
  parallel_fill(values, [&](std::int64_t i) {
    const std::int64_t row = i / shape.back();
    const float value = values[i] * static_cast<float>(1 + (i / 32 + row) % 3);
    // Rounding errors of the weights add up over activations of one sign.
    return has_positive_rows && row % 2 == 1 ? std::abs(value) : value;
  });
  return tensor;
}

// Adds the tensors of an operand to `patterns`, and gives the numbers that they stand for.
std::vector<float> add_operand(HostTensors& patterns, const std::string& name,
                               const std::optional<Format>& format, DType dtype,
                               HostTensor floats) {
  Fusion f;
  const Value source =
      f.input("source", DType::F32, Shape(floats.shape().begin(), floats.shape().end()));
  HostTensors inputs;
  inputs.emplace("source", std::move(floats));
  if (!format) {
    f.output(name, cast(source, dtype));
    patterns.merge(evaluate(f, inputs));
    return patterns.at(name).to_floats();
  }
  const bool is_grouped = format->layout == ScaleLayout::Grouped;
  if (is_grouped) inputs["offsets"] = patterns.at("offsets");
  const Quantized quantized =
      is_grouped
          ? grouped_block_quantize(source, *format,
                                   f.input("offsets", DType::I32, {inputs["offsets"].shape()[0]}))
          : quantize(source, *format);
  f.output(name, quantized);
  f.output("values", dequantize(quantized, DType::F32));
  patterns.merge(evaluate(f, inputs));
  return patterns.extract("values").mapped().to_floats();
}

Fusion fusion_of(const MatmulProblem& problem) {
  Fusion f;
  std::optional<Value> offsets;
  Shape shape{problem.n, problem.k};
  if (problem.groups > 0) {
    offsets = f.input("offsets", DType::I32, {problem.groups});
    shape.insert(shape.begin(), problem.groups);
  }
  const auto operand = [&](const char* name, const std::optional<Format>& format, DType dtype,
                           const Shape& dims) -> Factor {
    if (!format) return f.input(name, dtype, dims);
    if (format->layout == ScaleLayout::Grouped) return grouped_input(name, *format, dims, *offsets);
    return f.input(name, *format, dims);
  };
  const Factor x = operand("x", problem.x_format, problem.activation, {"m", problem.k});
  const auto product = [&](const char* name) {
    const Factor weight = operand(name, problem.format, problem.weight_dtype, shape);
    return offsets ? grouped_matmul(x, weight, *offsets, {.dtype = DType::F32})
                   : matmul(x, weight, DType::F32);
  };
  const Value first = product(kWeightNames[0]);
  f.output("y", cast(problem.matrices == 1 ? first : first - product(kWeightNames[1]),
                     problem.activation));
  return f;
}

struct Deviation {
  double errors = 0;  // both are sums of squares
  double values = 0;
  double worst = 0;
  double largest = 0;

  void add(const Deviation& more) {
    errors += more.errors;
    values += more.values;
    worst = std::max(worst, more.worst);
    largest = std::max(largest, more.largest);
  }
};

struct Expectation {
  std::vector<float> products;  // of the rows that repeat
  std::int64_t weight_rows;
  std::vector<std::int32_t> offsets;

  template <class Float>
  Deviation of_row(std::span<const Float> row, std::int64_t token) const {
    const std::int64_t group = std::ranges::upper_bound(offsets, token) - offsets.begin() - 1;
    const float* const expected = &products[token * weight_rows % std::ssize(products)];
    std::int64_t column = group * std::ssize(row) % weight_rows;
    Deviation deviation;
    for (const Float element : row) {
      const double value = expected[column];
      const double error = device::widen(element) - value;
      deviation.add({error * error, value * value, std::abs(error), std::abs(value)});
      if (++column == weight_rows) column = 0;
    }
    return deviation;
  }

  double operator()(const HostTensors& results) const {
    const HostTensor& y = results.at("y");
    const std::int64_t n = y.shape()[1];
    Deviation all;
    std::mutex mutex;
    with_float_type(y.dtype(), [&]<class Float>(Float) {
      parallel_ranges(y.shape()[0], n, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t token = begin; token < end; ++token) {
          const Deviation row = of_row(elements_of<Float>(y.bytes()).subspan(token * n, n), token);
          const std::scoped_lock lock(mutex);
          all.add(row);
        }
      });
    });
    const double error = std::sqrt(all.errors / all.values);
    // Among few numbers, chance alone may pass the bound.
    const double distinct = std::min<double>(products.size(), y.shape()[0] * n);
    const double allowed = testing::allowed_error(y.dtype()) * (1 + 4 / std::sqrt(distinct));
    if (!(error <= allowed) || all.worst > testing::kAllowedOutlier * allowed * all.largest) {
      fail(
          "wrong result: the relative RMS error is {:.2g} (allowed: {:.2g}), and an element is off "
          "by {:.2g} of the largest",
          error, allowed, all.worst / all.largest);
    }
    return error;
  }
};

Sample sample_of(const MatmulProblem& problem, std::int64_t tokens, HostTensors patterns,
                 const std::vector<float>& weights) {
  const std::vector<std::int32_t> offsets =
      testing::random_offsets(tokens, std::max(problem.groups, 1), 1);
  patterns["offsets"] = HostTensor::from_ints(offsets);
  const bool repeats = !problem.x_format || problem.x_format->layout != ScaleLayout::Grouped;
  const std::int64_t rows =
      repeats ? std::min(tokens, period_of(problem.x_format, problem.k, tokens)) : tokens;
  const std::vector<float> x = add_operand(patterns, "x", problem.x_format, problem.activation,
                                           uneven_floats({rows, problem.k}, 1, true));
  return {{{"m", tokens}},
          std::move(patterns),
          Expectation{reference::matmul(x, weights, problem.k), std::ssize(weights) / problem.k,
                      offsets}};
}

}  // namespace

Trial matmul_trial(const MatmulProblem& problem, std::int64_t tokens) {
  HostTensors patterns;
  const auto add_weight = [&](int i) {
    return add_operand(patterns, kWeightNames.at(i), problem.format, problem.weight_dtype,
                       uneven_floats(weight_pattern_shape(problem), 2 + i, false));
  };
  std::vector<float> weights = add_weight(0);
  if (problem.matrices > 1)
    std::ranges::transform(weights, add_weight(1), weights.begin(), std::minus{});

  Trial trial{fusion_of(problem),
              {sample_of(problem, tokens, patterns, weights)},
              {"x", "x.packed", "x.scales", "x.global_scale", "offsets", "y"}};
  const int size_class = plan::token_class(tokens);
  const std::int64_t fewest = size_class == 0 ? 1 : plan::kTokenClasses.at(size_class - 1) + 1;
  const std::int64_t other = tokens == fewest ? problem.most_tokens : fewest;
  trial.samples.push_back(sample_of(problem, other, patterns, weights));
  return trial;
}

}  // namespace qfuse::tune
