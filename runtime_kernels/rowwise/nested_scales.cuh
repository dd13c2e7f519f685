// Reads nested statistics as if they were plain scales.
#pragma once

#include "formats/nested.cuh"

namespace qfuse::device {

struct NestedScales {
  static constexpr int kBlock = Nesting::kBlock;
  static constexpr int kCodes = DynamicCode::kCodes;

  const u8* codes;
  const F32* nested_scales;
  const F32* offset;
  const F32* map;

  // The map is looked up on use, so that the loads stay in flight.
  struct Loaded {
    u8 code;
    F32 nested_scale;
    F32 offset;
    const F32* map;

    QFUSE_DEVICE operator F32() const {
      return narrow<F32>(Nesting::restored(widen(map[code]), widen(nested_scale), widen(offset)));
    }
  };

  QFUSE_DEVICE Loaded operator[](u64 block) const {
    return {codes[block], nested_scales[block / kBlock], *offset, map};
  }
};

}  // namespace qfuse::device
