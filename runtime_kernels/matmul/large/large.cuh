// x W^T for many tokens, or for tokens that are split among experts. Some warpgroups multiply. The
// last one fills the rings, and runs ahead into the next job while the others finish theirs.
#pragma once

#include "matmul/large/cluster_sums.cuh"
#include "matmul/large/feeds.cuh"
#include "matmul/large/finish.cuh"
#include "matmul/large/main_loop.cuh"

namespace qfuse::device {

// Config: Activation, Format, Decoder, Products, kGroups, kN, kK, kSwizzled, kOneTokenBlock, tile()
// and, for wgmma, start_product().
template <class Config>
class LargeMatmul {
 public:
  // `scales` has the StoredScales of each matrix.
  template <class Feed, class Scales, class Schedule, class Epilogue>
  static QFUSE_DEVICE void run(const Feed& feed, const Scales& scales, const Schedule& schedule,
                               const Epilogue& epilogue) {
    let_next_kernel_start();
    if (thread_index() == kThreads) set_up(feed, scales, schedule);
    sync_block();
    if constexpr (kMulticast > 1) {
      arrive_at_cluster_barrier();
      wait_at_cluster_barrier();
    }
    if constexpr (!Schedule::kIsKnownAhead) {
      wait_for_earlier_kernels();
      if (!schedule.load()) return;
    }
    const u32 warp = uniform_warp_index();
    if (warp >= kThreads / kWarpSize) {
      if constexpr (kMovesRegisters) lower_registers_to<Config::tile().filling_registers()>();
      wait_for_earlier_kernels();
      fill(warp % 4, feed, scales, schedule);
    } else {
      if constexpr (kMovesRegisters) raise_registers_to<Config::tile().registers()>();
      Config::Decoder::template fill_table<kThreads>();
      sync_first<kThreads>();
      wait_for_earlier_kernels();
      multiply(warp / 4, schedule, epilogue);
    }
  }

 private:
  using Job = device::Job<Config>;
  using Rings = device::Rings<Config>;

  static constexpr int kThreads = Config::tile().multiplying_threads();
  static constexpr int kOwnRows = kWarpgroupRows / Config::tile().weights.count;
  static constexpr int kMulticast = Config::tile().multicast;
  static constexpr int kSplitK = Config::tile().split_k;
  static constexpr int kPanelSteps = Config::tile().panel_steps;
  static constexpr int kPrefetchedSteps = ceil_div(Config::tile().prefetch_k, Job::kStepK);
  static constexpr bool kMovesRegisters = Config::tile().registers() >
                                          Config::tile().even_registers();

  template <class Feed, class Scales, class Schedule>
  static QFUSE_DEVICE void set_up(const Feed& feed, const Scales& scales,
                                  const Schedule& schedule) {
    feed.set_up();
    Rings::set_up();
    ClusterSums<Config>::set_up();
    publish_barriers();
    // Prefetches keep the memory busy across the gap between two kernels.
    if constexpr (kPrefetchedSteps > 0 && Schedule::kIsKnownAhead) {
      Job::template for_each</*FirstOnly=*/true>(schedule, [&](const Job& job) {
        if (job.first_token > 0) return;
        prefetch_scales(job, scales);
        QFUSE_NO_UNROLL
        for (int step = 0; step < lesser(job.steps, kPrefetchedSteps); ++step) {
          feed.prefetch(job, Job::k_of_step(step));
        }
      });
    }
  }

  template <class Scales>
  static QFUSE_DEVICE void prefetch_scales(const Job& job, const Scales& scales) {
    if (job.steps > 0 && Job::k_of_step(0) == 0) {
      Panels<Config>::prefetch(scales, job.stored_rows());
    }
  }

  template <class Feed, class Scales, class Schedule>
  static QFUSE_DEVICE void fill(u32 warp, const Feed& feed, const Scales& scales,
                                const Schedule& schedule) {
    constexpr u32 kScaleWarps = kPanelThreads / kWarpSize;
    if (warp < kScaleWarps) {
      if constexpr (Rings::kHasScales) fill_panels(scales, schedule);
    } else if (lane_index() < Rings::kLoadingThreads) {
      if (warp == kScaleWarps) {
        fill_ring<typename Rings::Weights, Job::kStepK>(feed, schedule);
      } else {
        auto ring = fill_ring<typename Rings::Activations, Config::tile().k>(feed, schedule);
        // The block must outlast its peers' releases.
        for (int i = 0; kMulticast > 1 && i < Config::tile().stages; ++i, ring.advance()) {
          ring.wait_until_free();
        }
      }
    }
    wait_for_copies();
  }

  template <class Ring, int StageK, class Feed, class Schedule>
  static QFUSE_DEVICE Ring fill_ring(const Feed& feed, const Schedule& schedule) {
    Ring ring;
    Job::for_each(schedule, [&](const Job& job) {
      QFUSE_NO_UNROLL
      for (u32 k = Job::k_of_step(0); k < Job::k_of_step(job.steps); k += StageK, ring.advance()) {
        ring.wait_until_free();
        feed.request(job, k, ring);
      }
    });
    return ring;
  }

  template <class Scales, class Schedule>
  static QFUSE_DEVICE void fill_panels(const Scales& scales, const Schedule& schedule) {
    typename Rings::Scales ring;
    Job::for_each(schedule, [&](const Job& job) {
      if constexpr (kPrefetchedSteps > 0 && Config::kOneTokenBlock) {
        if (thread_index() == kThreads) prefetch_scales(job, scales);
      }
      QFUSE_NO_UNROLL
      for (int step = 0; step < job.steps; step += kPanelSteps, ring.advance()) {
        ring.wait_until_free();
        Panels<Config>::at(ring.stage().items)
            .request(scales, job.stored_rows(), Job::k_of_step(step));
        arrive_after_copies(ring.filled());
        arrive_if(true, ring.filled());
      }
    });
  }

  template <class Schedule, class Epilogue>
  static QFUSE_DEVICE void multiply(int warpgroup, const Schedule& schedule,
                                    const Epilogue& epilogue) {
    MainLoop<Config> loop;
    Job::for_each(schedule, [&](Job job) {
      const Finisher<Config, Epilogue> finisher(epilogue, job.group);
      TileSums<Config> sums{};
      loop.multiply(job, warpgroup * kOwnRows < job.rows, sums);
      if constexpr (kSplitK > 1) job = ClusterSums<Config>::exchange(job, sums);
      finisher.finish(job, sums);
    });
  }
};

}  // namespace qfuse::device
