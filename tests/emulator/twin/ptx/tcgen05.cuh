// The emulator's twin of runtime_kernels/ptx/tcgen05.cuh.
#pragma once

#include "ptx/pipeline.cuh"

namespace qfuse::device {

// The hardware need not choose the first.
inline bool is_elected_lane() {
  sync_warp();
  return lane_index() == 5;
}

template <int Columns>
void allocate_tensor_memory(u32& address) {
  if (is_elected_lane()) address = emulator::allocate_tensor_memory(Columns);
}

template <int Columns>
void free_tensor_memory(u32 address) {
  if (is_elected_lane()) emulator::free_tensor_memory(address, Columns);
}

inline void fence_before_sync() {}
inline void fence_after_sync() {}

inline void copy_atom(u32 address, u64 atom) {
  emulator::start_tensor_work(emulator::AtomCopy{address, atom});
}

struct Multiplication {
  u32 sums;
  u64 a;
  u64 b;
  u32 instruction;
  u32 a_scales;
  u32 b_scales;
  bool adds;
};

template <int Bits, int ScaleBlock>
void start_multiplication(const Multiplication& m) {
  emulator::start_tensor_work(
      {Bits, ScaleBlock, m.sums, m.a, m.b, m.instruction, m.a_scales, m.b_scales, m.adds});
}

inline void arrive_after_multiplying(Barrier& barrier) { emulator::commit_tensor_work(&barrier); }

inline Array<float, 16> load_sums(u32 address) {
  if (shuffle(address, 0) != address)
    emulator::report_fault("lanes that load from different addresses");
  Array<float, 16> sums{};
  for (int i = 0; i < 16; ++i) sums[i] = emulator::load_sum(address, i);
  return sums;
}

}  // namespace qfuse::device
