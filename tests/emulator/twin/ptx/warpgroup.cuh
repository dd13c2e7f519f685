// The emulator's twin of runtime_kernels/ptx/warpgroup.cuh, written from the PTX manual's layouts.
#pragma once

#include "core/floats.cuh"
#include "ptx/pipeline.cuh"

namespace qfuse::device {

template <class Float, class Sums>
void start_emulated_product(Sums& sums, const Array<u32, 4>& a, u64 b) {
  emulator::Product product{&sums[0][0], sizeof(sums) / sizeof(float) * 2, Float::kIsBf16, b,
                            a.items};
  const WarpValues<Array<u32, 4>> all(a);
  for (int i = 0; i < 16; ++i) {
    product.pairs[i / 8][i % 8] = all[lane_index() / 4 * 4 + i % 4].items[i / 8 + i % 8 / 4 * 2];
  }
  emulator::start_product(product);
}

#define QFUSE_WGMMA(Float, sums, a, b, ...) start_emulated_product<Float>(sums, a, b)

inline u64 join_words(u32 low, u32 high) { return u64{high} << 32 | low; }

inline void begin_products() {}
inline void commit_products() { emulator::commit_products(); }

template <int Pending>
void wait_for_products() {
  emulator::finish_products(Pending);
}

template <class T>
void pin(T& /*value*/) {}

template <int Count>
void lower_registers_to() {}

template <int Count>
void raise_registers_to() {}

}  // namespace qfuse::device
