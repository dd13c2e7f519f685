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
  // Only the chunks that begin before `end` count.
  QFUSE_DEVICE GlobalScaleFinder(F32* scale, i64 end) : scale_(scale), end_(end) {}

  template <class C>
  QFUSE_DEVICE void consume(const Array<float, C::kSize>& values, C chunk) {
    // No magnitude passes a bound of -1, and no NaN passes any.
    const float bound = chunk.first < end_ ? kLargestFloat : -1.0F;
    QFUSE_UNROLL
    for (int i = 0; i < C::kSize; ++i) {
      if (chunk.has(i) && fabsf(values[i]) <= bound)
        largest_ = max_number(largest_, fabsf(values[i]));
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
  i64 end_;
  float largest_ = 0.0F;
};

}  // namespace qfuse::device
