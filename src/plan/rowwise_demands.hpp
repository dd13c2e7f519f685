#pragma once

#include "core/base.cuh"
#include "plan/segments.hpp"

namespace qfuse::plan {

// What a row-wise segment demands of its tile.
struct Demands {
  int least_k = 4;
  int most_k = 32;
  int block = 1;           // of the format that it writes, unless that is a whole row
  int columns = 0;         // if it works by rows
  int streamed_bytes = 0;  // for each element, from memory
  int held_bytes = 0;      // for each element, in registers
  bool stores_f32 = false;
  bool costly_scales = false;
  bool nested = false;

  int threads_per_block(int k) const { return device::ceil_div(block, k); }
};

Demands demands_of(const ir::Graph& graph, const Segment& segment);

}  // namespace qfuse::plan
