// Seeded random graphs give the CPU's bits, fused or not.
#include <random>

#include "support/checks.hpp"
#include "testing/together.hpp"

TEST_SUITE_BEGIN("random_graphs");

namespace qfuse::test {
namespace {

// Graphs of exactly rounded ops, so that the CPU's bits are the right ones.
class RandomFusion {
 public:
  explicit RandomFusion(std::uint32_t seed) : engine_(seed) {
    const Shape space{"a", pick({Dim("b"), Dim(3)}), pick({Dim(32), Dim(7), Dim("b")})};
    for (int i = 0; i < 3; ++i) {
      Shape shape(space.begin() + (i == 0 ? 0 : pick({0, 0, 1, 2, 3})), space.end());
      for (Dim& dim : shape) dim = i > 0 && pick({true, false, false}) ? Dim(1) : dim;
      values_.push_back(fusion_.input(fmt::format("in{}", i), any_dtype(), shape));
    }
    for (int i = 0; i < 5; ++i) values_.push_back(any_op());
    fusion_.output("middle", values_[5]);
    fusion_.output("q", quantize(values_.back() + values_[0] * values_[1] - values_[2], nf4(32)));
    sizes_ = {{"a", pick({1, 5})}};
    if (space[1] == Dim("b") || space[2] == Dim("b")) sizes_["b"] = pick({1, 6, 33});
  }

  const Fusion& fusion() const { return fusion_; }
  const Sizes& sizes() const { return sizes_; }

 private:
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[engine_() % choices.size()];
  }

  DType any_dtype() { return kFloatTypes.at(engine_() % kFloatTypes.size()); }

  Value any_op() {
    const Value a = values_[engine_() % values_.size()];
    const Value b = values_[engine_() % values_.size()];
    switch (engine_() % 6) {
      case 0: return a + b;
      case 1: return a * b;
      case 2: return maximum(a, b) * 0.3;
      case 3: return a / (abs(b) + 1);
      case 4: return cast(a, any_dtype());
      default: return dequantize(quantize(a, nf4()), DType::BF16) - b;
    }
  }

  std::mt19937 engine_;
  Fusion fusion_;
  std::vector<Value> values_;
  Sizes sizes_;
};

TEST_CASE("seeded random graphs with broadcasting give the CPU's bits, fused or not") {
  for (std::uint32_t seed = 0; seed < (is_emulated() ? 8 : 40); ++seed) {
    const RandomFusion random(seed);
    INFO("seed ", seed, "\n", random.fusion().to_string());
    const HostTensors inputs = random_inputs(random.fusion(), random.sizes(), seed);
    const HostTensors expected = evaluate(random.fusion(), inputs);
    CHECK_SAME(run_guarded(compile(random.fusion()), inputs, random.sizes()), expected);
    if (seed % 8 == 0) run_like_cpu(random.fusion(), inputs, {.fuse = false}, random.sizes());
  }
}

// Graphs of views, reductions and every kind of format over rows of one length.
class RandomRowFusion {
 public:
  explicit RandomRowFusion(std::uint32_t seed) : engine_(seed) {
    columns_ = std::array{32, 96, 160, 1056}.at(below(4));
    const DType dtype = kFloatTypes.at(below(3));
    inputs_ = {{"x", random_tensor(dtype, {kRows, columns_}, seed)},
               {"wide", random_tensor(dtype, {kRows, 2 * columns_ + 8}, seed + 1)},
               {"w", random_tensor(dtype, {columns_}, seed + 2)},
               {"offsets", ints(random_offsets(kRows, 4, seed))},
               {"rows", ints({6, 0, 0, 3, 1, 5, 2})}};
    for (const auto& item : inputs_) named_[item.first] = input_like(fusion_, inputs_, item.first);
    values_.push_back(named_["x"]);
    for (int i = 0; i < 6; ++i) values_.push_back(any_op());
    fusion_.output("middle", values_[3]);
    fusion_.output("peak", row_max(values_[4]) * 2);
    fusion_.output("q", any_quantize(values_.back() + values_[5]));
  }

  const Fusion& fusion() const { return fusion_; }
  const HostTensors& inputs() const { return inputs_; }

 private:
  static constexpr int kRows = 7;

  std::int64_t below(std::size_t limit) { return static_cast<std::int64_t>(engine_() % limit); }

  Quantized any_quantize(const Value& x) {
    const std::array formats{
        nf4(),     nested(nf4(32)),      nvfp4(),         mxfp4(ScaleLayout::Swizzled), mxfp8(),
        qint4(32), symmetric(qint2(32)), qint4(kWholeRow)};
    if (below(4) > 0) return quantize(x, formats.at(below(formats.size())));
    return grouped_block_quantize(x, formats.at(2 + below(3)), named_["offsets"]);
  }

  Value any_op() {
    const Value a = values_.back();
    const Value b = values_[below(values_.size())];
    const std::int64_t begin = std::array<std::int64_t, 3>{0, 3, columns_ + 8}.at(below(3));
    switch (below(7)) {
      case 0: return a * slice(named_["wide"], begin, begin + columns_);
      case 1: return gather(b, named_["rows"]) + a;
      case 2: return rms_norm(a + b, named_["w"]);
      case 3: return a - row_mean(b);
      case 4: return maximum(a, row_min(slice(b, 1, 10))) + 0.25;
      default: return dequantize(any_quantize(a), kFloatTypes.at(below(3))) + b;
    }
  }

  std::mt19937 engine_;
  std::int64_t columns_;
  Fusion fusion_;
  HostTensors inputs_;
  std::map<std::string, Value> named_;
  std::vector<Value> values_;
};

TEST_CASE("seeded random graphs of views, reductions and all formats are the same fused or not") {
  std::vector<RandomRowFusion> graphs;
  std::vector<Program> programs;
  for (std::uint32_t seed = 0; seed < (is_emulated() ? 3 : 30); ++seed) {
    const Fusion& fusion = graphs.emplace_back(seed).fusion();
    programs.insert(programs.end(), {compile(fusion), compile(fusion, {.fuse = false})});
  }
  testing::prepare_together(programs);
  for (const RandomRowFusion& random : graphs) {
    INFO(random.fusion().to_string());
    run_like_cpu(random.fusion(), random.inputs(), {}, {}, 0);
    run_like_cpu(random.fusion(), random.inputs(), {.fuse = false}, {}, 0);
  }
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
