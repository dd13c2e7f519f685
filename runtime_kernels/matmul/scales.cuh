// The scales and zero points of a thread block's weights, as a pair of panels.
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
  using Format = typename Config::Format;
  using ScalePanel =
      Panel<Config, typename Format::Scale, (Config::tile().weights.scale_bytes > 0)>;
  using ZeroPanel = Panel<Config, typename Format::ZeroPoint, Format::kHasZeroPoint>;

  static constexpr int kRows = Config::tile().rows();
  static constexpr int kColumnK = Config::tile().weights.column_k;
  static_assert(kRows * (ScalePanel::kPitch + ZeroPanel::kPitch) ==
                Config::tile().panel(Config::kK).bytes());

 public:
  static QFUSE_DEVICE Panels at(u8* bytes) {
    return {ScalePanel(bytes), ZeroPanel(bytes + kRows * ScalePanel::kPitch)};
  }

  // From this row on, for panels that were requested with these rows and this depth.
  QFUSE_DEVICE Panels of_row(u32 row, StoredRows rows, u32 k) const {
    const Panels panels = from(row, 0);
    return {panels.scales_.skewed(rows.first + row, k),
            panels.zero_points_.skewed(rows.first + row, k)};
  }

  QFUSE_DEVICE Panels from(u32 row, u32 k) const {
    return {scales_.from(row, k), zero_points_.from(row, k)};
  }

  template <int RunK>
  struct Run {
    decltype(static_cast<ScalePanel*>(nullptr)->template read<RunK>()) scales;
    decltype(static_cast<ZeroPanel*>(nullptr)->template read<RunK>()) zero_points;

    // `k` counts from the start of the run.
    template <class... More>
    QFUSE_DEVICE auto begin_span(int k, More... more) const {
      return Config::Decoder::begin_span(scales, zero_points, k / kColumnK, more...);
    }
  };

  template <int RunK>
  QFUSE_DEVICE Run<RunK> read() const {
    return {scales_.template read<RunK>(), zero_points_.template read<RunK>()};
  }

  template <class Stored, int Matrices>
  QFUSE_DEVICE void request(const Array<Stored, Matrices>& stored, StoredRows rows, u32 k) const {
    hide_from_compiler(rows.first);  // or the main loop would hold every address
    QFUSE_UNROLL
    for (int i = 0; i < Matrices; ++i) {
      const Panels panels = from(i * kRows / Matrices, 0);
      panels.scales_.request(stored[i].scales, rows, k);
      panels.zero_points_.request(stored[i].zero_points, rows, k);
    }
  }

  template <class Stored, int Matrices>
  static QFUSE_DEVICE void prefetch(const Array<Stored, Matrices>& stored, StoredRows rows) {
    QFUSE_UNROLL
    for (int i = 0; i < Matrices; ++i) {
      if constexpr (kIsPointer<decltype(stored[i].scales)>) {
        ScalePanel::prefetch(stored[i].scales, rows);
      } else {
        Panel<Config, u8, true>::prefetch(stored[i].scales.codes, rows);
        ScalePanel::prefetch(stored[i].scales.nested_scales, rows, stored[i].scales.kBlock);
        prefetch_to_l2(stored[i].scales.map, stored[i].scales.kCodes * sizeof(float));
      }
      ZeroPanel::prefetch(stored[i].zero_points, rows);
    }
  }

 private:
  QFUSE_DEVICE Panels(ScalePanel scales, ZeroPanel zero_points)
      : scales_(scales), zero_points_(zero_points) {}

  ScalePanel scales_;
  ZeroPanel zero_points_;
};

}  // namespace qfuse::device
