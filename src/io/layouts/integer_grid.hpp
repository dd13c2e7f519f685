// From any tool's integer codes and groups to qfuse's parts.
#pragma once

#include "formats/dispatch.hpp"
#include "io/layouts/stored.hpp"
#include "support/parallel.hpp"

namespace qfuse::io {

// The unsigned fields of 32-bit words, counted from the low bits of the first.
class Fields {
 public:
  Fields(std::span<const std::byte> bytes, int bits) : bytes_(bytes), bits_(bits) {}

  std::uint32_t operator[](std::int64_t index) const {
    const std::uint64_t bit = index * bits_;
    return std::to_integer<std::uint32_t>(bytes_[bit / 8]) >> (bit % 8) & ((1U << bits_) - 1);
  }

 private:
  std::span<const std::byte> bytes_;
  int bits_;
};

// Refuses all widths but 4 and 2.
Format integer_format(std::int64_t bits);

// Finds the largest block that lies within the file's groups. A larger group becomes several blocks
// with one scale, and columns whose groups are interleaved are sorted by group.
class IntegerGrid {
 public:
  // `type` has any block. Its groups are runs of `size` columns, of which the last may be short.
  IntegerGrid(WeightType type, std::int64_t size);
  // With the group of each column, from 0 to `count`.
  IntegerGrid(WeightType type, const std::vector<std::int64_t>& groups, std::int64_t count);

  const WeightType& type() const { return type_; }

  // The parts so far: the codes, from code(row, column) in the file's terms, and their order.
  template <class Code>
  HostTensors pack(Code code) const;

  // Adds scales or zero points, from value(row, group).
  template <class Value>
  void add(Part part, HostTensors& parts, Value value) const;

 private:
  // `common` divides each place at which the group changes.
  void choose_block(std::int64_t common);
  HostTensors order_parts() const;

  WeightType type_;
  std::vector<std::int32_t> order_;   // empty if the columns stay where they are
  std::vector<std::int64_t> groups_;  // of each block in a row
};

template <class Code>
HostTensors IntegerGrid::pack(Code code) const {
  // Some files are transposed, so rows go in bands that use whole cache lines there.
  constexpr std::int64_t kBand = 32;
  const int bits = info(type_.format).bits;
  const int per_word = 32 / bits;
  const std::int64_t row_words = type_.shape.back() / per_word;
  HostTensor packed(DType::U8, shape_of(type_, Part::Data));
  const auto words = elements_of<std::uint32_t>(packed.bytes());
  parallel_ranges(std::ssize(words) / row_words, row_words, [&](auto begin, std::int64_t end) {
    for (std::int64_t band = begin; band < end; band += kBand) {
      for (std::int64_t place = 0; place < type_.shape.back(); ++place) {
        const std::int64_t column = order_.empty() ? place : order_[place];
        const std::int64_t word = place / per_word;
        const auto shift = static_cast<int>(place % per_word * bits);
        for (std::int64_t row = band; row < std::min(band + kBand, end); ++row) {
          words[row * row_words + word] |= std::uint32_t{code(row, column)} << shift;
        }
      }
    }
  });
  HostTensors parts = order_parts();
  parts.emplace("packed", std::move(packed));
  return parts;
}

template <class Value>
void IntegerGrid::add(Part part, HostTensors& parts, Value value) const {
  const Extents shape = shape_of(type_, part);
  const auto at = [&](std::int64_t i) {
    return value(i / shape.back(), groups_[i % shape.back()]);
  };
  const DType dtype = qfuse::dtype_of(type_.format, part);
  HostTensor& tensor = parts.try_emplace(std::string(name_of(part)), dtype, shape).first->second;
  if constexpr (std::is_floating_point_v<decltype(at(0))>) {
    std::vector<float> values(tensor.bytes().size() / size_of(dtype));
    parallel_fill(values, at);
    FloatWriter(dtype, tensor.bytes()).write(0, values);
  } else {
    auto codes = elements_of<std::uint8_t>(tensor.bytes());
    parallel_fill(codes, at);
  }
}

}  // namespace qfuse::io
