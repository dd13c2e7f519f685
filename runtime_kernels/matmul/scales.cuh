// The scales and zero points of a thread block's weights. One pair of panels is read while the next
// arrives.
#pragma once

#include "matmul/panel.cuh"

namespace qfuse::device {

// `Scales` is a pointer, or NestedScales.
template <class Scales, class ZeroPoint>
struct StoredScales {
  Scales scales;
  const ZeroPoint* zero_points;
};

template <class Format, class Scales>
QFUSE_DEVICE StoredScales<Scales, typename Format::ZeroPoint> scales_of(
    Scales scales, const typename Format::ZeroPoint* zero_points) {
  return {scales, zero_points};
}

template <class Config>
class Panels {
 public:
  // For lane 4g + t: from row g on.
  static QFUSE_DEVICE Panels of_lane(int index, const Share<Config>& share) {
    const u32 row = lane_index() / 4;
    const u32 k = Share<Config>::k_of_step(index * kSteps);
    const Panels panels = at(index).from(row, 0);
    return {panels.scales_.skewed(share.first_row + row, k),
            panels.zero_points_.skewed(share.first_row + row, k)};
  }

  QFUSE_DEVICE Panels from(u32 row, u32 k) const {
    return {scales_.from(row, k), zero_points_.from(row, k)};
  }

  template <int RunK>
  QFUSE_DEVICE auto begin_span(int span) const {
    return Config::Decoder::begin_span(scales_.template read<RunK>(),
                                       zero_points_.template read<RunK>(),
                                       span * kScaleK / kColumnK);
  }

  template <class Stored, int Matrices>
  static QFUSE_DEVICE void request(int index, const Array<Stored, Matrices>& stored,
                                   Share<Config> share) {
    const u32 k = Share<Config>::k_of_step(index * kSteps);
    hide_from_compiler(share.first_row);  // or the main loop would hold every address
    QFUSE_UNROLL
    for (int i = 0; i < Matrices; ++i) {
      const Panels panels = at(index).from(i * kRows / Matrices, 0);
      panels.scales_.request(stored[i].scales, share, k);
      panels.zero_points_.request(stored[i].zero_points, share, k);
    }
  }

  template <class Stored, int Matrices>
  static QFUSE_DEVICE void prefetch(const Array<Stored, Matrices>& stored,
                                    const Share<Config>& share) {
    QFUSE_UNROLL
    for (int i = 0; i < Matrices; ++i) {
      if constexpr (kIsPointer<decltype(stored[i].scales)>) {
        ScalePanel::prefetch(stored[i].scales, share);
      } else {
        Panel<Config, u8, true>::prefetch(stored[i].scales.codes, share);
        ScalePanel::prefetch(stored[i].scales.nested_scales, share, stored[i].scales.kBlock);
        prefetch_to_l2(stored[i].scales.map, stored[i].scales.kCodes * sizeof(float));
      }
      ZeroPanel::prefetch(stored[i].zero_points, share);
    }
  }

 private:
  using Format = typename Config::Format;
  using ScalePanel =
      Panel<Config, typename Format::Scale, (Config::tile().weights.scale_bytes > 0)>;
  using ZeroPanel = Panel<Config, typename Format::ZeroPoint, Format::kHasZeroPoint>;

  static constexpr int kRows = Config::tile().rows();
  static constexpr int kSteps = Config::tile().panel_steps;
  static constexpr int kScaleK = Config::tile().scale_k;
  static constexpr int kColumnK = Config::tile().weights.column_k;
  static constexpr int kOffset = Config::tile().panel_offset();
  static constexpr int kBytes = Config::tile().panel_bytes();
  static_assert(kRows * (ScalePanel::kPitch + ZeroPanel::kPitch) == kBytes);

  static QFUSE_DEVICE Panels at(u32 index) {
    u8* const first = dynamic_shared_memory() + (kOffset + index % 2 * kBytes);
    return {ScalePanel(first), ZeroPanel(first + kRows * ScalePanel::kPitch)};
  }

  QFUSE_DEVICE Panels(ScalePanel scales, ZeroPanel zero_points)
      : scales_(scales), zero_points_(zero_points) {}

  ScalePanel scales_;
  ZeroPanel zero_points_;
};

}  // namespace qfuse::device
