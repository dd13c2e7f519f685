#include "tcgen05.hpp"

#include <bit>
#include <cmath>
#include <numeric>

namespace qfuse::emulator {
namespace {

constexpr unsigned kLanes = 128;
constexpr unsigned kAllColumns = 512;
constexpr unsigned kPoison = ~0U;  // NaN as a sum, and as any scale

void require(bool holds, const char* otherwise) {
  if (!holds) report_fault(otherwise);
}

unsigned bits(unsigned long long word, int first, int last) {
  return static_cast<unsigned>(word >> first & ((1ULL << (last - first + 1)) - 1));
}

// With a sign, and without infinities.
float small_float(unsigned code, int exponent_bits, int mantissa_bits) {
  const unsigned exponent = bits(code, mantissa_bits, mantissa_bits + exponent_bits - 1);
  const unsigned mantissa =
      bits(code, 0, mantissa_bits - 1) + (exponent > 0 ? 1U << mantissa_bits : 0);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const float magnitude =
      std::ldexp(static_cast<float>(mantissa),
                 static_cast<int>(std::max(exponent, 1U)) - bias - mantissa_bits);
  const int width = exponent_bits + mantissa_bits;
  if (width > 3 && bits(~code, 0, width - 1) == 0) return NAN;
  return code >> width != 0 ? -magnitude : magnitude;
}

unsigned column_of(unsigned address) {
  require(bits(address, 16, 29) == 0, "an address that does not begin at lane 0");
  return bits(address, 0, 15);
}

}  // namespace

struct TensorCore::Instruction {
  explicit Instruction(const TensorProduct& product)
      : element_bits(product.bits),
        block(product.scale_block),
        type(bits(product.instruction, 7, 9)),
        n(8 * bits(product.instruction, 17, 22)),
        k(bits(product.instruction, 31, 31) != 0 ? 96 : 256 / product.bits),
        has_powers_of_two(bits(product.instruction, 23, 23) != 0),
        a_scale(bits(product.instruction, 29, 30)),
        b_scale(bits(product.instruction, 4, 5)) {
    require((product.instruction & 0x0001E04F) == 0,
            "reserved, sparse, negating or transposing bits");
    require(bits(product.instruction, 24, 28) * 16 == kLanes, "an M other than 128");
    require(n > 0 && n <= 256 && n % 16 == 0, "an N that is no multiple of 16 up to 256");
    require(bits(product.instruction, 10, 12) == type, "operands of two types");
    require(element_bits == 16 ? type <= 1 : type == (element_bits == 4 ? 1 : 0),
            "a wrong element type");
    require(k != 96 || (element_bits == 4 && capability() == 103), "K = 96 without FP4 on sm_103");
    if (block == 0) {
      require(b_scale == 1 && a_scale == 0 && !has_powers_of_two, "sums that are not f32");
      return;
    }
    require(has_powers_of_two == (block == 32), "a wrong scale type");
    require(a_scale == product.a_scales >> 30 && b_scale == product.b_scales >> 30,
            "scale ids that differ between the addresses and the instruction");
    const unsigned alignment = std::gcd(k / block, 4U);
    require(a_scale % alignment == 0 && b_scale % alignment == 0, "a misaligned scale id");
  }

  float element(unsigned code) const {
    if (element_bits == 4) return small_float(code, 2, 1);
    if (element_bits == 8) return small_float(code, 4, 3);
    return type == 1 ? small_float(code, 8, 7) : small_float(code, 5, 10);
  }

  float scale(unsigned code) const {
    if (!has_powers_of_two) return small_float(code, 4, 3);
    return code == 255 ? NAN : std::ldexp(1.0F, static_cast<int>(code) - 127);
  }

  static unsigned columns_of_four_scales(unsigned rows) { return rows > 128 ? 8 : 4; }

  bool reads(unsigned column, unsigned scales, unsigned rows) const {
    if (block == 0) return false;
    const unsigned atoms = ((scales >> 30) + k / block + 3) / 4;
    return column - column_of(scales) < atoms * columns_of_four_scales(rows);
  }

  unsigned element_bits;
  unsigned block;
  unsigned type;
  unsigned n;
  unsigned k;
  bool has_powers_of_two;
  unsigned a_scale;
  unsigned b_scale;
};

// At the end of the memory, so that a kernel must use the address that it is given.
unsigned TensorCore::allocate(unsigned columns) {
  require(capability() == 100 || capability() == 103, "tcgen05 on a GPU without it");
  require(
      !is_allocated() && std::has_single_bit(columns) && columns >= 32 && columns <= kAllColumns,
      "a second allocation, or one of a bad size");
  cells_.assign(std::size_t{kLanes} * columns, kPoison);
  return kAllColumns - columns;
}

void TensorCore::free(unsigned address, unsigned columns) {
  require(cells_.size() == std::size_t{kLanes} * columns && address == kAllColumns - columns,
          "freeing other columns than were allocated");
  require(pending_.empty(), "freeing tensor memory that is in use");
  cells_.clear();
}

unsigned& TensorCore::cell(unsigned lane, unsigned column) {
  const std::size_t index = std::size_t{kAllColumns - 1 - column} * kLanes + lane;
  require(index < cells_.size(), "a column that is not allocated");
  return cells_[index];
}

unsigned char TensorCore::shared_byte(std::size_t address) const {
  require(address < shared_.size(), "a descriptor that leaves shared memory");
  return shared_[address];
}

void TensorCore::start(const AtomCopy& copy) {
  // Unlike the other way round, a copy is not sure to wait for an earlier product.
  for (const auto& work : pending_) {
    const auto* const product = std::get_if<TensorProduct>(&work);
    if (product == nullptr) continue;
    const Instruction instruction(*product);
    require(!instruction.reads(copy.address, product->a_scales, kLanes) &&
                !instruction.reads(copy.address, product->b_scales, instruction.n),
            "a copy over scales that a product may still read");
  }
  pending_.emplace_back(copy);
}

void TensorCore::start(const TensorProduct& product) {
  const Instruction instruction(product);
  for (unsigned i = 0; i < kLanes * instruction.n && !product.adds; ++i) {
    cell(i % kLanes, column_of(product.sums) + i / kLanes) = kPoison;
  }
  pending_.emplace_back(product);
}

void TensorCore::finish_until(std::size_t count) {
  for (; finished_ < count; ++finished_, pending_.pop_front()) {
    std::visit([&](const auto& work) { run(work); }, pending_.front());
  }
}

// Each of 32 rows of 16 bytes goes to four lanes.
void TensorCore::run(const AtomCopy& copy) {
  require(copy.descriptor >> 46 == 1 && bits(copy.descriptor, 14, 31) == 0,
          "an atom of another layout");
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const unsigned row = lane % 32;
    const unsigned start =
        16 * (bits(copy.descriptor, 0, 13) + row / 8 * bits(copy.descriptor, 32, 45) + row % 8);
    for (unsigned column = 0; column < 4; ++column) {
      unsigned& word = cell(lane, column_of(copy.address) + column) = 0;
      for (unsigned i = 0; i < 4; ++i)
        word |= unsigned{shared_byte(start + 4 * column + i)} << 8 * i;
    }
  }
}

// Only the layout in which k is consecutive, with the 128-byte swizzle.
unsigned char TensorCore::operand_byte(unsigned long long descriptor, unsigned row,
                                       unsigned byte) const {
  require(bits(descriptor, 46, 51) == 1 && bits(descriptor, 53, 63) == 2U << 8 &&
              (descriptor & 0xC000C000) == 0,
          "an operand of another layout");
  const unsigned start = 16 * bits(descriptor, 0, 13);
  require(start % 1024 < 128, "an operand that does not begin with a group of eight rows");
  unsigned address = start + byte;
  if (start % 128 + byte >= 128) {
    require(bits(descriptor, 52, 52) == 1, "an instruction that reads past the end of its rows");
    address = 16 * bits(descriptor, 16, 29) + address % 128;
  }
  address += row / 8 * 16 * bits(descriptor, 32, 45) + row % 8 * 128;
  return shared_byte(address ^ (address >> 3 & 0x70));
}

std::vector<float> TensorCore::operand(const Instruction& instruction,
                                       unsigned long long descriptor, unsigned scales,
                                       unsigned first_scale, unsigned rows) {
  std::vector<float> values;
  for (unsigned i = 0; i < rows * instruction.k; ++i) {
    const unsigned row = i / instruction.k;
    const unsigned bit = i % instruction.k * instruction.element_bits;
    unsigned code = operand_byte(descriptor, row, bit / 8) >> bit % 8;
    if (instruction.element_bits == 16) code |= operand_byte(descriptor, row, bit / 8 + 1) << 8;
    values.push_back(instruction.element(code & ((1U << instruction.element_bits) - 1)));
    if (instruction.block == 0) continue;
    const unsigned scale = first_scale + i % instruction.k / instruction.block;
    const unsigned column =
        column_of(scales) + scale / 4 * Instruction::columns_of_four_scales(rows) + row / 32;
    values.back() *= instruction.scale(cell(row % kLanes, column) >> scale % 4 * 8 & 0xFF);
  }
  return values;
}

void TensorCore::run(const TensorProduct& product) {
  const Instruction instruction(product);
  const std::vector<float> a =
      operand(instruction, product.a, product.a_scales, instruction.a_scale, kLanes);
  const std::vector<float> b =
      operand(instruction, product.b, product.b_scales, instruction.b_scale, instruction.n);
  const std::size_t k = instruction.k;
  for (unsigned i = 0; i < kLanes * instruction.n; ++i) {
    unsigned& sum = cell(i % kLanes, column_of(product.sums) + i / kLanes);
    const float* const row = &a[i % kLanes * k];
    sum = std::bit_cast<unsigned>(std::inner_product(
        row, row + k, &b[i / kLanes * k], product.adds ? std::bit_cast<float>(sum) : 0.0F));
  }
}

float TensorCore::load(unsigned address, unsigned thread, unsigned column) {
  require(address >> 16 == thread % kLanes / 32 * 32, "a load from another warp's lanes");
  return std::bit_cast<float>(cell(thread % kLanes, bits(address, 0, 15) + column));
}

}  // namespace qfuse::emulator
