// The sink that computes NVFP4's global scale from a tensor's largest finite magnitude.
#pragma once

#include "formats/nvfp4.cuh"
#include "rowwise/peaks.cuh"
#include "rowwise/rowwise.cuh"

namespace qfuse::device {

// A kernel of its own, because a memset would keep the kernels around it from overlapping.
QFUSE_DEVICE void preset_global_scale(F32* scale) {
  if (thread_index() == 0) *scale = narrow<F32>(Nvfp4Scaling::kLargestGlobalScale);
}

// `scale` must be preset. The scale falls as the magnitude grows, and positive floats order like
// their bits, so an integer minimum joins the thread blocks exactly.
template <class Config>
class GlobalScaleFinder : public Sink {
 public:
  QFUSE_DEVICE explicit GlobalScaleFinder(F32* scale) : scale_(scale) {}

  template <class C>
  QFUSE_DEVICE void consume(const Array<float, C::kSize>& values, C chunk) {
    QFUSE_UNROLL
    for (int i = 0; i < C::kSize; ++i) {
      if (chunk.has(i) && is_finite(values[i])) largest_ = max_number(largest_, fabsf(values[i]));
    }
  }

  QFUSE_DEVICE void finish() {
    const float largest =
        peaks_of_threads<false, Config::kThreads, Config::kThreads>({largest_, 0.0F}).up;
    if (thread_index() == 0)
      atomic_min(&scale_->bits, to_bits(Nvfp4Scaling::global_scale(largest)));
  }

 private:
  F32* scale_;
  float largest_ = 0.0F;
};

}  // namespace qfuse::device
