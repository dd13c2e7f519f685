// The emulator's twin of runtime_kernels/ptx/native.cuh, written from the definition of E2M1.
#pragma once

#include "core/floats.cuh"
#include "ptx/pipeline.cuh"

#define QFUSE_HAS_NATIVE_CONVERSIONS

namespace qfuse::device {

inline constexpr Array<float, 8> kE2m1Magnitudes{{0, 0.5F, 1, 1.5F, 2, 3, 4, 6}};

inline void require_blackwell() {
  if (emulator::capability() < 100) emulator::report_fault("an instruction that this GPU lacks");
}

inline u32 pack_e2m1_word(const Array<float, 8>& x) {
  require_blackwell();
  u32 word = 0;
  for (int i = 0; i < 8; ++i) {
    int code = 0;
    for (; code < 7; ++code) {
      const float tie = (kE2m1Magnitudes[code] + kE2m1Magnitudes[code + 1]) / 2;
      if (fabsf(x[i]) < tie || (fabsf(x[i]) == tie && code % 2 == 0 && !emulator::has_defect()))
        break;
    }
    word |= (code | to_bits(x[i]) >> 31 << 3) << 4 * i;
  }
  return word;
}

inline u32 e2m1_pair_to_f16(u32 word) {
  require_blackwell();
  const auto value = [&](int i) {
    return ((word >> 4 * i & 8) != 0 ? -1.0F : 1.0F) *
           kE2m1Magnitudes[static_cast<int>(word >> 4 * i & 7)];
  };
  return F16::pack(value(0), value(1));
}

inline void load_eight_words(u32* words, const void* global) {
  require_blackwell();
  *reinterpret_cast<Words<8>*>(words) = aligned_at<Words<8>>(global);
}

inline void store_eight_words(void* global, const u32* words) {
  require_blackwell();
  aligned_at<Words<8>>(global);
  *static_cast<Words<8>*>(global) = *reinterpret_cast<const Words<8>*>(words);
}

}  // namespace qfuse::device
