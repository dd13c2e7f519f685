#include "wgmma.hpp"

#include <array>
#include <cstring>

#include "core/floats.cuh"

namespace qfuse::emulator {
namespace {

constexpr int kDepth = 16;

using Row = std::array<float, kDepth>;

Row widened(const unsigned* pairs, bool is_bf16) {
  Row row{};
  for (int k = 0; k < kDepth; ++k) {
    row[k] = (is_bf16 ? device::BF16::unpack : device::F16::unpack)(pairs[k / 2], k % 2);
  }
  return row;
}

// Only the layout in which k is consecutive, with the 128-byte swizzle.
Row column_of_b(const Product& product, const unsigned char* shared, unsigned column) {
  const auto field = [&](int bit) { return (product.descriptor >> bit & 0x3FFF) * 16; };
  if (product.descriptor >> 46 != 1U << 16) report_fault("a descriptor of another layout");
  std::array<unsigned, kDepth / 2> pairs{};
  for (std::size_t piece = 0; piece < 2; ++piece) {
    const std::size_t address = field(0) + column / 8 * field(32) + column % 8 * 128UL + piece * 16;
    std::memcpy(&pairs[4 * piece], shared + (address ^ (address >> 3 & 0x70)), 16);
  }
  return widened(pairs.data(), product.is_bf16);
}

}  // namespace

void add_product(const Product& product, const unsigned char* shared, unsigned lane) {
  for (unsigned i = 0; i < 4; ++i) {
    if (product.registers[i] != product.pairs[i % 2][i / 2 * 4 + lane % 4]) {
      report_fault("a register that changed while wgmma was reading it");
    }
  }
  const std::array a{widened(product.pairs[0], product.is_bf16),
                     widened(product.pairs[1], product.is_bf16)};
  for (int slot = 0; slot < product.columns / 4; ++slot) {
    const Row b = column_of_b(product, shared, slot / 2 * 8 + lane % 4 * 2 + slot % 2);
    for (int row = 0; row < 2; ++row) {
      float& sum = product.sums[slot / 2 * 4 + row * 2 + slot % 2];
      for (int k = 0; k < kDepth; ++k) sum += a[row][k] * b[k];
    }
  }
}

}  // namespace qfuse::emulator
