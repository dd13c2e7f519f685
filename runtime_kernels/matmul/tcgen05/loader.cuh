// One thread fills the stages, through the copy engine.
#pragma once

#include "matmul/tcgen05/pipeline.cuh"

namespace qfuse::device {

// The row of x's swizzled scales at which a patch begins.
struct SameScaleRows {
  QFUSE_DEVICE u32 of(const Patch& patch) const { return static_cast<u32>(patch.first_token); }
};

// `Groups` are padded to whole atoms. Given offsets are checked here, as each is used.
template <class Groups>
struct GroupedScaleRows {
  const i32* offsets;
  const i32* output_offsets;
  i32 tokens;
  FaultReport& faults;

  QFUSE_DEVICE u32 of(const Patch& patch) const {
    Group group = Groups{}.at(patch.group);
    if (output_offsets != nullptr) {
      const Offsets listed = Groups::listed(offsets, output_offsets, tokens);
      group = listed.group(patch.group);
      const Fault fault = listed.check(group);
      faults.note_if(fault != Fault::None, fault);
      if (fault != Fault::None) return 0;
    }
    return group.padded_row(static_cast<i32>(patch.first_token));
  }
};

template <class Config, class ScaleRows>
class Tcgen05Loader {
  static constexpr int kMatrices = Config::tile().weights.count;

 public:
  struct Maps {
    const TensorMap* x;
    const TensorMap* low_x;  // for a patch with fewer tokens
    Array<const TensorMap*, kMatrices> weights;
  };

  // Null for 16-bit floats.
  struct Scales {
    const u8* x;
    Array<const u8*, kMatrices> weights;
  };

  QFUSE_DEVICE Tcgen05Loader(Maps maps, Scales scales, ScaleRows scale_rows)
      : maps_(maps), scales_(scales), scale_rows_(scale_rows) {}

  QFUSE_DEVICE void set_up() const {
    prefetch_map(*maps_.x);
    prefetch_map(*maps_.low_x);
    QFUSE_UNROLL
    for (int matrix = 0; matrix < kMatrices; ++matrix) prefetch_map(*maps_.weights[matrix]);
  }

  template <class Schedule>
  QFUSE_DEVICE void run(const Schedule& schedule) const {
    typename Pipeline::Stages ring;
    Pipeline::for_each_patch(schedule, [&](const Patch& patch) {
      if (!Pipeline::has_products(patch)) return;
      const u32 x_band = scale_rows_.of(patch) / kAtomRows;
      QFUSE_NO_UNROLL
      for (int step = 0; step < Pipeline::kSteps; ++step, ring.advance()) {
        ring.wait_until_free();
        request(patch, x_band, step, ring.stage().items, ring.filled());
      }
    });
  }

 private:
  using Pipeline = Tcgen05Pipeline<Config>;

  static constexpr int kTokens = Config::tile().m;
  static constexpr int kRows = Config::tile().n;
  static constexpr int kBandAtoms = Config::tile().band_atoms();
  static constexpr int kXOffset = Config::tile().x_offset();
  static constexpr int kBandOffset = Config::tile().band_offset(0);

  QFUSE_DEVICE void request(const Patch& patch, u32 x_band, int step, u8* stage,
                            Barrier& filled) const {
    const int tokens = round_up(patch.tokens, kLowBoxTokens);
    const int x_bands = Pipeline::token_bands(patch);
    const int band_bytes = Pipeline::atoms_in(step) * kAtomBytes;
    arrive_expecting(filled, kXOffset + tokens * kLineBytes + (kMatrices + x_bands) * band_bytes);

    const int byte = step * kLineBytes;
    QFUSE_UNROLL
    for (int matrix = 0; matrix < kMatrices; ++matrix) {
      copy_box<Config::kOneTokenBlock>(stage + u32(matrix * kRows * kLineBytes),
                                       *maps_.weights[matrix], byte, patch.row_block * kRows,
                                       patch.group, filled);
    }
    const bool is_whole = tokens == kTokens;
    QFUSE_NO_UNROLL
    for (int first = 0; first < tokens; first += is_whole ? kTokens : kLowBoxTokens) {
      copy_box</*Streamed=*/false>(stage + u32(kXOffset + first * kLineBytes),
                                   is_whole ? *maps_.x : *maps_.low_x, byte,
                                   static_cast<int>(patch.first_token + first), 0, filled);
    }
    if constexpr (kBandAtoms > 0) {
      const auto request_band = [&](int place, const u8* scales, i64 band) {
        copy_bytes(stage + u32(kBandOffset + place * kBandAtoms * kAtomBytes),
                   scales + (band * Pipeline::row_atoms() + i64{step} * kBandAtoms) * kAtomBytes,
                   band_bytes, filled);
      };
      QFUSE_UNROLL
      for (int matrix = 0; matrix < kMatrices; ++matrix) {
        request_band(matrix, scales_.weights[matrix],
                     patch.group * ceil_div(Config::kN, kAtomRows) + patch.row_block);
      }
      for (int i = 0; i < x_bands; ++i) request_band(kMatrices + i, scales_.x, x_band + i);
    }
  }

  Maps maps_;
  Scales scales_;
  ScaleRows scale_rows_;
};

}  // namespace qfuse::device
