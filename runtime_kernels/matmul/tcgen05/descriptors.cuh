// The bit fields that tell tcgen05 where its operands lie, and what they are.
#pragma once

#include "matmul/tcgen05/tile.cuh"

namespace qfuse::device {

// Addresses and distances are in bytes of shared memory.
QFUSE_CONSTEXPR u64 shared_descriptor(u32 start, u32 leading, u32 next_eight_rows, u64 flags) {
  constexpr u64 kVersion = u64{1} << 46;
  constexpr u32 kField = 0x3FFF;
  return (start / 16 & kField) | (leading / 16 & kField) << 16 | u64{next_eight_rows / 16} << 32 |
         kVersion | flags;
}

inline constexpr u64 kSwizzledLines = u64{2} << 61;

// From some byte on, in swizzled lines that begin at a multiple of 1024 bytes.
QFUSE_CONSTEXPR u64 lines_descriptor(u32 start) {
  return shared_descriptor(start, 16, 8 * kLineBytes, kSwizzledLines);
}

// The same for a long instruction, whose rows go on in the lines at `rest` if they end too soon.
QFUSE_CONSTEXPR u64 continued_lines_descriptor(u32 start, u32 rest) {
  constexpr u64 kLeadingIsAddress = u64{1} << 52;
  return shared_descriptor(start, rest, 8 * kLineBytes, kSwizzledLines | kLeadingIsAddress);
}

QFUSE_CONSTEXPR u64 atom_descriptor(u32 start) { return shared_descriptor(start, 0, 8 * 16, 0); }

struct InstructionShape {
  int tokens;
  int k;
  int first_scale = 0;  // its byte in a column of tensor memory
};

QFUSE_CONSTEXPR u32 instruction_descriptor(Tcgen05Operands operands, bool is_bf16,
                                           InstructionShape shape) {
  constexpr u32 kSumsInF32 = 1U << 4;
  constexpr u32 kPowerOfTwoScales = 1U << 23;
  constexpr u32 kLong = 1U << 31;
  // E2M1 and bf16 are 1, and E4M3 and f16 are 0.
  const u32 type = operands.bits == 4 || (operands.bits == 16 && is_bf16) ? 1 : 0;
  const u32 common = type << 7 | type << 10 | u32(shape.tokens / 8) << 17 | kTensorLanes / 16 << 24;
  if (operands.scale_block == 0) return common | kSumsInF32;
  return common | u32(shape.first_scale) << 4 | u32(shape.first_scale) << 29 |
         (operands.scale_block == 32 ? kPowerOfTwoScales : 0) | (shape.k == kLongMmaK ? kLong : 0);
}

// Where an instruction finds scale `index` of a band whose atoms lie `atom_gap` columns apart.
QFUSE_CONSTEXPR u32 scale_address(u32 band, int index, int atom_gap) {
  return (band + index / kAtomColumns * atom_gap) | u32(index % kAtomColumns) << 30;
}

// Eight long instructions use up three stages. This is where the first in each one begins.
QFUSE_CONSTEXPR int first_long_byte(int stage) {
  return round_up(stage * kLineBytes, kLongMmaK / 2) - stage * kLineBytes;
}

}  // namespace qfuse::device
