// Runs a grid one cluster at a time, with a fiber for each thread. A warp runs as far as it can
// before the next one starts, so that a missing barrier gives a wrong result.
#include "machine.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "grid.hpp"

namespace qfuse::emulator {
namespace {

constexpr unsigned kWarpSize = 32;
constexpr std::size_t kStackBytes = 64 << 10;
constexpr unsigned char kPoison = 0xFF;  // NaN in every float type

struct Barrier {
  unsigned expected = 0;
  unsigned arrived = 0;
  unsigned phase = 0;

  unsigned arrive() {
    const unsigned arrived_in = phase;
    if (++arrived == expected) {
      arrived = 0;
      ++phase;
    }
    return arrived_in;
  }
};

// Consecutive phases use different storage, so a fast thread cannot spoil what a slow one reads.
struct Warp {
  Barrier barrier{kWarpSize};
  std::array<LaneData, 2> data{};
};

struct Block {
  Barrier barrier;
  std::array<bool, 2> all_voted{};
  std::unique_ptr<unsigned char, decltype(&std::free)> shared{nullptr, std::free};
};

struct Copy {
  void* target;
  std::array<unsigned char, 16> data;
  int size;
  int group;
};

struct Thread {
  Position position{};
  Warp* warp = nullptr;
  Block* block = nullptr;
  ucontext_t context{};
  bool done = false;
  const Barrier* awaited = nullptr;
  unsigned awaited_phase = 0;
  unsigned cluster_phase = 0;
  std::vector<Copy> copies;
  int committed_groups = 0;

  bool can_run() const { return !done && (awaited == nullptr || awaited->phase != awaited_phase); }
};

class Cluster;
Cluster* running_cluster = nullptr;
Thread* running = nullptr;

class Cluster {
 public:
  Cluster(const Grid& grid, const void* arguments, unsigned first_block)
      : barrier{grid.cluster * grid.threads},
        blocks(grid.cluster),
        grid_(grid),
        arguments_(arguments),
        warps_(barrier.expected / kWarpSize),
        threads_(barrier.expected),
        reversed_(first_block / grid.cluster % 2 == 1) {
    for (Block& block : blocks) {
      block.barrier.expected = grid.threads;
      void* memory = nullptr;
      if (posix_memalign(&memory, 128, grid.shared_bytes) != 0) report_fault("no shared memory");
      block.shared.reset(
          static_cast<unsigned char*>(std::memset(memory, kPoison, grid.shared_bytes)));
    }
    static std::deque<std::array<char, kStackBytes>> stacks;
    stacks.resize(std::max(stacks.size(), threads_.size()));
    for (unsigned i = 0; i < threads_.size(); ++i) {
      Thread& thread = threads_[i];
      thread.position = {static_cast<int>(i % grid.threads), first_block + i / grid.threads,
                         grid.blocks};
      thread.warp = &warps_[i / kWarpSize];
      thread.block = &blocks[i / grid.threads];
      start_fiber(thread.context, stacks[i]);
    }
  }

  void run() {
    for (bool progress = true; progress;) {
      progress = false;
      for (std::size_t i = 0; i < warps_.size(); ++i) {
        while (step_warp(reversed_ ? warps_.size() - 1 - i : i)) progress = true;
      }
    }
    if (!std::ranges::all_of(threads_, &Thread::done)) {
      report_fault("a deadlock: some threads wait at a barrier or shuffle that others never reach");
    }
  }

  void wait(const Barrier& awaited, unsigned phase) {
    running->awaited = &awaited;
    running->awaited_phase = phase;
    if (!running->can_run()) swapcontext(&running->context, &scheduler_);
    running->awaited = nullptr;
  }

  Barrier barrier;
  std::vector<Block> blocks;

 private:
  void start_fiber(ucontext_t& context, std::array<char, kStackBytes>& stack) {
    getcontext(&context);
    context.uc_stack = {stack.data(), 0, stack.size()};
    context.uc_link = &scheduler_;
    makecontext(&context, run_thread, 0);
    context.uc_stack = {};  // or the sanitizer would clear the stack's shadow at every switch
  }

  static void run_thread() {
    running_cluster->grid_.entry(running_cluster->arguments_);
    running->done = true;
  }

  bool step_warp(std::size_t warp) {
    bool progress = false;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      running = &threads_[warp * kWarpSize + lane];
      if (!running->can_run()) continue;
      swapcontext(&scheduler_, &running->context);
      progress = true;
    }
    return progress;
  }

  const Grid& grid_;
  const void* arguments_;
  std::vector<Warp> warps_;
  std::vector<Thread> threads_;
  bool reversed_;
  ucontext_t scheduler_{};
};

}  // namespace

void run_grid(const Grid& grid, const void* arguments) {
  static std::mutex one_grid_at_a_time;
  const std::scoped_lock lock(one_grid_at_a_time);
  for (unsigned first = 0; first < grid.blocks; first += grid.cluster) {
    Cluster cluster(grid, arguments, first);
    running_cluster = &cluster;
    cluster.run();
    running_cluster = nullptr;
  }
}

const Position& position() { return running->position; }

const LaneData& exchange_in_warp(const void* data, int size) {
  Warp& warp = *running->warp;
  LaneData& all = warp.data[warp.barrier.phase % 2];
  std::memcpy(all.bytes[running->position.thread % kWarpSize], data, size);
  running_cluster->wait(warp.barrier, warp.barrier.arrive());
  return all;
}

bool vote_in_block(bool vote) {
  Block& block = *running->block;
  bool& all = block.all_voted[block.barrier.phase % 2];
  all = vote && (all || block.barrier.arrived == 0);
  running_cluster->wait(block.barrier, block.barrier.arrive());
  return all;
}

void arrive_at_cluster() { running->cluster_phase = running_cluster->barrier.arrive(); }
void wait_for_cluster() { running_cluster->wait(running_cluster->barrier, running->cluster_phase); }

unsigned char* shared_memory() { return running->block->shared.get(); }

void* address_in_peer(void* shared, int rank) {
  return running_cluster->blocks.at(rank).shared.get() +
         (static_cast<unsigned char*>(shared) - shared_memory());
}

void start_copy(void* shared, const void* data, int size) {
  Copy& copy = running->copies.emplace_back(Copy{shared, {}, size, running->committed_groups});
  std::memcpy(copy.data.data(), data, size);
  std::memset(shared, kPoison, size);
}

void commit_copies() { ++running->committed_groups; }

void finish_copies(int pending_groups) {
  std::erase_if(running->copies, [&](const Copy& copy) {
    const bool due = copy.group < running->committed_groups - pending_groups;
    if (due) std::memcpy(copy.target, copy.data.data(), copy.size);
    return due;
  });
}

void report_fault(const char* what) {
  std::fprintf(stderr, "emulator: %s\n", what);
  std::abort();
}

}  // namespace qfuse::emulator
