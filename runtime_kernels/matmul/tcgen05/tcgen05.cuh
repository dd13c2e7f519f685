// x W^T on Blackwell's tensor cores, for block-scaled operands or 16-bit floats. Thread blocks
// stay, and take patches in turn.
#pragma once

#include "matmul/tcgen05/loader.cuh"
#include "matmul/tcgen05/multiplier.cuh"
#include "matmul/tcgen05/storer.cuh"

namespace qfuse::device {

// Config: Activation, kThreads, kGroups, kN, kK, kOneTokenBlock and tile().
template <class Config, class Loader, class Schedule, class Epilogue>
QFUSE_DEVICE void run_tcgen05(const Loader& loader, const Schedule& schedule,
                              const Epilogue& epilogue) {
  using Pipeline = Tcgen05Pipeline<Config>;
  constexpr int kColumns = Config::tile().tensor_columns();
  constexpr u32 kLoadingWarp = kTensorLanes / kWarpSize;
  constexpr u32 kMultiplyingWarp = kLoadingWarp + 1;

  if (thread_index() == kTensorLanes) {
    loader.set_up();
    Pipeline::set_up();
  }
  // Before the bounded waits, as an earlier kernel may take any time. It may also need the tensor
  // memory still.
  wait_for_earlier_kernels();
  if (!schedule.load()) return;
  const u32 warp = uniform_warp_index();
  if (warp == kMultiplyingWarp) allocate_tensor_memory<kColumns>(Pipeline::tensor_memory());
  fence_before_sync();
  sync_block();
  fence_after_sync();
  let_next_kernel_start();

  const u32 tensor_memory = Pipeline::tensor_memory();
  if (warp < kLoadingWarp) {
    Tcgen05Storer<Config, Epilogue>(epilogue, tensor_memory).run(schedule);
  } else if (warp == kLoadingWarp) {
    if (is_elected_lane()) loader.run(schedule);
  } else if (is_elected_lane()) {
    Tcgen05Multiplier<Config>(tensor_memory).run(schedule);
  }

  sync_warp();
  fence_before_sync();
  sync_block();
  fence_after_sync();
  if (warp == kMultiplyingWarp) free_tensor_memory<kColumns>(tensor_memory);
}

}  // namespace qfuse::device
