#pragma once

namespace qfuse::emulator {

using KernelEntry = void (*)(const void* arguments);

struct Grid {
  KernelEntry entry;
  unsigned blocks;
  unsigned threads;
  unsigned cluster;
  unsigned shared_bytes;
};

void run_grid(const Grid& grid, const void* arguments);

}  // namespace qfuse::emulator
