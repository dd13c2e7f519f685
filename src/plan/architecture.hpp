// What the planner knows about each GPU. Adding one is adding a row in architecture.cpp.
#pragma once

#include <string_view>

#include "plan/tile.hpp"

namespace qfuse::plan {

// Where the kernel for few tokens gives way to the one for many. Between, the models decide.
struct Crossover {
  int sure_tokens;  // up to here it never does
  int most_tokens;  // past here it always does
  // If not 0: once N tiles of 64 exceed this share of the SMs, it does so right after 32 tokens.
  double wide_share = 0;
};

struct Architecture {
  std::string_view name;  // the target that NVRTC is given
  int capability;         // 90 for 9.0
  int sm_count;
  int shared_bytes_per_sm;
  double memory_bytes_per_clock;  // from device memory, for each SM
  int prefetch_bytes;             // for each SM; 0 without dependent launch
  int mma_tokens;                 // the most in one tile of the kernel for few
  int mma_stages;                 // the most of that kernel
  int large_stages;               // the most of x, in the kernel for many
  bool spills_sooner;  // than under the ptxas for sm_90, so tiles leave more registers free
  Crossover crossover;
  RowwiseTile quantize_tile;
  RowwiseTile grouped_tile;
  RowwiseTile pointwise_tile;
  RowwiseTile nest_tile;
  bool measured;  // whether the tiles were timed on this GPU

  bool has_clusters() const { return capability >= 90; }  // and dependent launch
  bool has_wgmma() const { return capability == 90; }
  // And FP4 conversions.
  bool has_tcgen05() const { return capability == 100 || capability == 103; }
  bool has_long_fp4_mma() const { return capability == 103; }

  // The driver keeps 1 KB for each thread block.
  int shared_bytes_each(int blocks) const { return shared_bytes_per_sm / blocks - 1024; }
};

constexpr int kOldestCapability = 80;

// Takes "sm_90" for "sm_90a".
const Architecture& architecture_named(std::string_view name);

// The nearest known architecture, with this device's own sizes. `name` must outlive it.
Architecture architecture_of_device(std::string_view name, int capability, int sm_count,
                                    int shared_bytes_per_sm);

}  // namespace qfuse::plan
