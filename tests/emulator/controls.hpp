// What a test may change in the fake driver and NVRTC, before it starts threads.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "machine.hpp"

namespace qfuse::emulator {

struct Controls {
  std::vector<int> capabilities{capability()};  // of each device
  int newest_compiled = 103;
  int driver_version = 13000;
  std::int64_t memory_bytes = std::int64_t{1} << 40;
  bool runs_kernels = true;  // else only the calls are checked, and nothing is really compiled

  std::atomic<int> compiles = 0;
};

Controls& controls();

}  // namespace qfuse::emulator
