#include "support/random_fusion.hpp"

#include <algorithm>
#include <random>

#include "formats/formats.hpp"
#include "formats/offsets.hpp"
#include "ir/graph.hpp"
#include "support/fail.hpp"

namespace qfuse::test {
namespace {

// Each draw is a statement or in braces, because compilers order a call's arguments differently.
class Generator {
 public:
  Generator(std::uint32_t seed, bool small) : engine_(seed), small_(small) {}

  RandomFusion generate() {
    values_.push_back(floats(first_shape()));
    for (const std::size_t count = 2 + below(6); values_.size() < count;) {
      attempt([&] { values_.push_back(any_op(one_in(4) ? any_value() : values_.back())); });
    }
    if (one_in(3)) f_.output("middle", any_value());
    if (one_in(40)) attempt([&] { move_scales(values_.back()); });
    if (one_in(2) ||
        !attempt([&] { f_.output("q", any_quantize(values_.back(), any_format())); })) {
      f_.output("y", values_.back());
    }
    std::erase_if(sizes_, [&](const auto& size) { return !is_used(size.first); });
    const CompileOptions options{.arch = one_in(8) ? "sm_86" : "", .fuse = !one_in(12)};
    return {f_, sizes_, options, refused_ops_};
  }

 private:
  std::int64_t below(std::size_t limit) { return static_cast<std::int64_t>(engine_() % limit); }
  bool one_in(std::size_t count) { return below(count) == 0; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  template <class Add>
  bool attempt(Add add) {
    try {
      add();
      return true;
    } catch (const Error&) {
      ++refused_ops_;
      return false;
    }
  }

  bool is_used(const Dim& symbol) const {
    return std::ranges::any_of(f_.graph().input_ports(), [&](const ir::Port& port) {
      return std::ranges::count(f_.graph()[port.buffer.node].type.shape, symbol) > 0;
    });
  }

  std::string new_name() { return fmt::format("in{}", f_.graph().size()); }
  DType any_dtype() { return pick({DType::BF16, DType::BF16, DType::F16, DType::F32}); }
  Value any_value() { return values_[below(values_.size())]; }
  Value floats(const Shape& shape) { return f_.input(new_name(), any_dtype(), shape); }
  Value integers(const Dim& count) { return f_.input(new_name(), DType::I32, {count}); }

  std::int64_t any_width() {
    if (one_in(4)) return 1 + below(200);
    if (small_) return pick({32, 64, 96, 128});
    return one_in(3) ? 32 * (1 + below(140)) : pick({16, 48, 64, 128, 128, 256, 384, 1024});
  }

  std::int64_t any_height() { return one_in(40) ? 0 : 1 + below(small_ || one_in(2) ? 18 : 300); }

  // A new symbol for the size, or the size itself.
  Dim dim(std::int64_t size, bool is_fixed) {
    if (is_fixed) return size;
    return sizes_.emplace(fmt::format("s{}", sizes_.size()), size).first->first;
  }

  Shape first_shape() {
    if (!small_ && one_in(300)) return {2050 + below(9), 4096};  // takes the large tiles
    const std::int64_t height = any_height();
    const std::int64_t width = any_width();
    Shape shape{dim(height, one_in(3)), dim(width, !one_in(12))};
    if (one_in(8)) shape.insert(shape.begin(), dim(3, one_in(2)));
    if (one_in(20)) shape.erase(shape.begin());
    return shape;
  }

  Format block_scaled_format() {
    const ScaleLayout layout = pick({ScaleLayout::Linear, ScaleLayout::Swizzled});
    const ScaleRule rule = pick({ScaleRule::RoundUp, ScaleRule::Floor});
    return pick({nvfp4(layout), mxfp4(layout, rule), mxfp8(layout, rule)});
  }

  Format any_format() {
    if (one_in(3)) return block_scaled_format();
    if (one_in(2)) {
      const int block = one_in(2) ? 64 : 32 << below(8);
      return {
          .kind = pick({FormatKind::NF4, FormatKind::FP4}), .block = block, .nested = one_in(3)};
    }
    Format format{pick({FormatKind::INT4, FormatKind::INT2}), pick({32, 64, 128, kWholeRow})};
    if (one_in(4)) format.scale_dtype = any_dtype();
    return pick({format, format, symmetric(format), with_float_zero_points(format)});
  }

  struct Groups {
    Dim rows;
    std::int64_t count;
    OffsetConvention convention;
    Value offsets;
  };

  Groups groups_of(const Value& x) {
    const Dim rows = x.shape().empty() ? Dim(1) : x.shape()[0];
    if (groups_ && groups_->rows == rows && !one_in(4)) return *groups_;
    const std::int64_t count = pick({1, 3, 4, 9});
    const ConventionInfo& lists = kConventions.at(below(kConventions.size()));
    return groups_.emplace(
        Groups{rows, count, lists.convention, integers(count + lists.extra_entries())});
  }

  std::optional<Value> any_global_scale(Format format, std::int64_t count) {
    if (!info(format).has_global_scale() || one_in(3)) return {};
    return one_in(2) ? f_.constant(8) : f_.input(new_name(), DType::F32, {count});
  }

  Quantized grouped(const Value& x, const Groups& groups) {
    const Format format = block_scaled_format();
    GroupedOptions options{any_global_scale(format, groups.count), {}, groups.convention};
    if (one_in(4)) options.output_offsets = integers(groups.offsets.shape()[0]);
    return grouped_block_quantize(x, format, groups.offsets, options);
  }

  Quantized any_quantize(const Value& x, Format format) {
    if (one_in(6)) return grouped(x, groups_of(x));
    QuantizeOptions options{any_global_scale(format, 1)};
    if (format.nested && one_in(3)) options.nested_offset = f_.constant(0.5);
    return quantize(x, format, options);
  }

  void move_scales(const Value& x) {
    const Groups groups = groups_of(x);
    const Value scales = f_.input(new_name(), DType::U8, {groups.rows, 1 + below(40)});
    f_.output("moved", preprocess_grouped_scales(scales, groups.offsets, {}, groups.convention));
  }

  Value operand_for(const Value& x) {
    if (one_in(3)) return any_value();
    if (one_in(5)) return f_.constant(pick({0.3F, -2.0F}));
    Shape shape = x.shape();
    shape.erase(shape.begin(), shape.begin() + (one_in(2) ? 0 : below(shape.size() + 1)));
    for (Dim& size : shape) size = one_in(5) ? Dim(1) : size;
    if (!one_in(5)) return floats(shape);
    const Quantized stored = f_.input(new_name(), any_format(), shape);
    return dequantize(stored, any_dtype());
  }

  Value binary(const Value& x) {
    const Value y = operand_for(x);
    switch (below(6)) {
      case 0: return x + y;
      case 1: return y - x;
      case 2: return x * y;
      case 3: return x / (abs(y) + 1);
      case 4: return maximum(x, y);
      default: return minimum(y, x);
    }
  }

  Value unary(const Value& x) {
    switch (below(6)) {
      case 0: return cast(x, any_dtype());
      case 1: return exp(minimum(x, 2));
      case 2: return pick({sqrt, rsqrt})(abs(x) + 1);
      case 3: return one_in(2) ? relu(x) : -x;
      default: return pick({tanh, sigmoid, silu, gelu, gelu_tanh})(x);
    }
  }

  Value reduction(const Value& x) {
    if (one_in(3)) return rms_norm(x, operand_for(x));
    const Value each_row = pick({row_sum, row_mean, row_max, row_min})(x);
    return one_in(4) ? each_row : any_value() - each_row;
  }

  Value view(const Value& x) {
    const std::int64_t columns = x.shape().empty() ? 0 : x.shape().back().constant;
    switch (below(4)) {
      case 0: {
        const std::vector<Value> halves = split(x, 2);
        return halves[0] * halves[1];
      }
      case 1: {
        const std::int64_t begin = pick({0, 3, 8, 32});
        return slice(x, begin, std::min(columns, begin + any_width()));
      }
      case 2: return gather_columns(x, integers(any_width()));
      default: {
        if (!x.shape().empty() && ir::resolve(x.shape()[0], sizes_) == 0)
          return x;  // has no valid index
        const bool is_fixed = one_in(2);
        return gather(x, integers(dim(any_height(), is_fixed)));
      }
    }
  }

  Factor weight(const std::optional<Format>& format, DType dtype, const Shape& shape) {
    if (!format) return f_.input(new_name(), dtype, shape);
    if (one_in(5)) return quantize(f_.input(new_name(), dtype, shape), *format);
    const std::optional<Value> scale =
        any_global_scale(*format, shape.size() == 3 ? shape[0].constant : 1);
    return f_.input(new_name(), *format, shape, scale);
  }

  Value product(const Value& x) {
    Shape shape{std::min<std::int64_t>(any_width(), 520),
                x.shape().empty() ? Dim(1) : x.shape().back()};
    const std::optional<Format> format = one_in(8) ? std::nullopt : std::optional(any_format());
    const std::optional<DType> dtype = one_in(3) ? std::optional(any_dtype()) : std::nullopt;
    if (one_in(4)) {
      const Groups groups = groups_of(x);
      GroupedMatmulOptions options{{}, dtype, groups.convention};
      if (one_in(3)) options.bias = floats({groups.count, shape[0]});
      shape.insert(shape.begin(), groups.count);
      const Factor rows = one_in(4) ? Factor(grouped(x, groups)) : x;
      return grouped_matmul(rows, weight(format, x.dtype(), shape), groups.offsets, options) * 0.01;
    }
    const Factor rows = one_in(6) ? Factor(any_quantize(x, block_scaled_format())) : x;
    const Factor first = weight(format, x.dtype(), shape);
    if (!one_in(5)) return matmul(rows, first, dtype) * 0.01;
    const Factor second = weight(format, x.dtype(), shape);
    const Value gate = sigmoid(matmul(rows, first, dtype));
    return gate * matmul(rows, second, dtype) * 0.01;
  }

  Value any_op(const Value& x) {
    switch (below(9)) {
      case 0:
      case 1:
      case 2: return binary(x);
      case 3:
      case 4: return unary(x);
      case 5: return reduction(x);
      case 6: return view(x);
      case 7: return product(x);
      default: {
        const Quantized quantized = any_quantize(x, any_format());
        return dequantize(quantized, any_dtype());
      }
    }
  }

  std::mt19937 engine_;
  bool small_;
  Fusion f_;
  Sizes sizes_;
  std::vector<Value> values_;
  std::optional<Groups> groups_;
  int refused_ops_ = 0;
};

}  // namespace

RandomFusion random_fusion(std::uint32_t seed, bool small) {
  return Generator(seed, small).generate();
}

}  // namespace qfuse::test
