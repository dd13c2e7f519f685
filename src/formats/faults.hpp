#pragma once

#include "core/fault.cuh"
#include "support/fail.hpp"

namespace qfuse {

inline void throw_if_faulty(device::Fault fault) {
  switch (fault) {
    case device::Fault::None: return;
    case device::Fault::InputOffsets:
      fail("bad input offsets: they must start at 0, never decrease, and not exceed the row count");
    case device::Fault::OutputOffsets:
      fail(
          "bad output offsets: they must be multiples of 128, in order, and leave each group room "
          "for its rows rounded up to 128 within the scales");
    case device::Fault::GatherIndex:
      fail("bad gather index: it must be at least 0, and less than the number of rows or columns");
    case device::Fault::GlobalScale:
      fail("bad global scale: it must be finite and positive, with a finite inverse");
  }
}

}  // namespace qfuse
