// Cuts and joins weights without quantizing them again.
#include <algorithm>
#include <numeric>

#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "support/fail.hpp"
#include "weights/weight.hpp"

namespace qfuse {
namespace {

void require_linear_matrices(const WeightType& type) {
  if (type.format.layout != ScaleLayout::Linear || type.shape.size() < 2 || type.shape.size() > 3) {
    fail("the weight is {}{}; it must be [N, K] or [E, N, K], with linear scales",
         describe(type.format), type.shape);
  }
}

// Equal runs of consecutive elements, equally far apart.
struct Runs {
  std::int64_t count;
  std::int64_t first;
  std::int64_t length;
  std::int64_t stride;
};

// The largest block, up to the weight's own, that no run begins or ends in.
int block_for(const WeightType& type, const Runs& runs, Axis axis) {
  const Format format = type.format;
  const int unit = format.block == kWholeRow ? row_multiple(format) : info(format).smallest_block;
  const std::int64_t common = std::gcd(std::gcd(runs.first, runs.length), runs.stride);
  if (common % unit != 0) {
    fail("{}{} can be cut only at multiples of {} elements{}", describe(format), type.shape, unit,
         axis == Axis::K ? " in each row" : ", counted over whole rows");
  }
  return format.block == kWholeRow ? kWholeRow : static_cast<int>(std::gcd(common, format.block));
}

HostTensor plain_scales(const Weight& weight) {
  const HostTensor& stored = weight.parts.at("scales");
  if (!weight.type.format.nested) {
    return HostTensor::borrowing(stored.dtype(), stored.shape(), stored.bytes());
  }
  const std::vector<float> scales = reference::unnested(bytes_of_parts(weight));
  return HostTensor::from_floats(DType::F32, {std::ssize(scales)}, scales);
}

HostTensors copy_runs(const Weight& weight, const Runs& runs, const WeightType& type) {
  HostTensors parts;
  const auto add = [&](Part part) {
    HostTensor& tensor = parts[std::string(name_of(part))];
    tensor = HostTensor(dtype_of(type.format, part), shape_of(type, part));
    return tensor.bytes().data();
  };
  const int per_byte = 8 / info(type.format).bits;
  const std::span<const std::byte> packed = weight.parts.at("packed").bytes();
  std::byte* next = add(Part::Data);
  for (std::int64_t run = 0; run < runs.count; ++run) {
    next = std::copy_n(&packed[(runs.first + run * runs.stride) / per_byte], runs.length / per_byte,
                       next);
  }

  const std::int64_t old_block = block_size(weight.type.format, weight.type.shape.back());
  const std::int64_t new_block = block_size(type.format, type.shape.back());
  const auto add_per_block = [&](Part part, const HostTensor& source) {
    const std::size_t size = size_of(source.dtype());
    next = add(part);
    for (std::int64_t i = 0; i < runs.count * runs.length; i += new_block) {
      const std::int64_t element = runs.first + i / runs.length * runs.stride + i % runs.length;
      next = std::copy_n(&source.bytes()[element / old_block * size], size, next);
    }
  };
  add_per_block(Part::Scales, plain_scales(weight));
  if (has_zero_points(type.format)) add_per_block(Part::ZeroPoints, weight.parts.at("zero_points"));
  for (const char* const name : {kGlobalScale, kColumnOrder, kColumnPlaces}) {
    if (weight.parts.contains(name)) parts.emplace(name, weight.parts.at(name));
  }
  return parts;
}

}  // namespace

Weight slice(const Weight& weight, Axis axis, std::int64_t begin, std::int64_t end) {
  require_linear_matrices(weight.type);
  WeightType type = weight.type;
  std::int64_t& size = type.shape.end()[axis == Axis::N ? -2 : -1];
  if (begin < 0 || begin >= end || end > size) {
    fail("the slice goes from {} to {}; it needs 0 <= begin < end <= {}", begin, end, size);
  }
  if (axis == Axis::K && type.reordered && end - begin < size) {
    fail("a weight with reordered columns (act-order) cannot be sliced along K");
  }
  const std::int64_t step = axis == Axis::N ? type.shape.back() : 1;
  const Runs runs{element_count(type.shape) / (size * step), begin * step, (end - begin) * step,
                  size * step};
  size = end - begin;
  type.format.block = block_for(weight.type, runs, axis);
  type.format.nested = false;
  return {type, copy_runs(weight, runs, type)};
}

Weight stack(std::span<const Weight> matrices, int per_expert) {
  if (matrices.empty() || per_expert < 1 || matrices.size() % per_expert != 0) {
    fail("{} matrices do not make experts of {} each", matrices.size(), per_expert);
  }
  const WeightType& first = matrices[0].type;
  if (first.shape.size() != 2 || first.reordered) {
    fail("only matrices [N, K] without reordered columns can be stacked");
  }
  // A slice of everything ends with a whole block, and has plain statistics.
  const auto plain = [&](const Weight& matrix) {
    return slice(matrix, Axis::N, 0, first.shape[0]);
  };
  WeightType type = plain(matrices[0]).type;
  type.shape = {std::ssize(matrices) / per_expert, per_expert * first.shape[0], first.shape[1]};
  HostTensors parts;
  for (const TensorSpec& part : type.parts()) parts.try_emplace(part.name, part.dtype, part.shape);

  for (std::size_t i = 0; i < matrices.size(); ++i) {
    if (matrices[i].type != first) {
      fail("cannot stack {} on {}", matrices[i].type.to_json(), first.to_json());
    }
    const Weight matrix = plain(matrices[i]);
    for (const auto& [name, part] : matrix.parts) {
      const bool is_shared = name == kGlobalScale;
      if (is_shared && i % per_expert != 0 && part != matrices[i - 1].parts.at(name)) {
        fail("the matrices of expert {} have different global scales", i / per_expert);
      }
      const std::size_t place = is_shared ? i / per_expert : i;
      std::ranges::copy(part.bytes(), &parts.at(name).bytes()[place * part.bytes().size()]);
    }
  }
  return {type, std::move(parts)};
}

Weight unstacked(const Weight& stack, std::int64_t matrix, const WeightType& type) {
  const std::int64_t elements = element_count(type.shape);
  HostTensors parts = copy_runs(stack, {1, matrix * elements, elements, 0}, type);
  if (parts.contains(kGlobalScale)) {
    const std::int64_t expert = matrix * type.shape[0] / stack.type.shape[1];
    parts[kGlobalScale] = global_scales(type, parts[kGlobalScale].to_floats()[expert]);
  }
  return {type, std::move(parts)};
}

}  // namespace qfuse
