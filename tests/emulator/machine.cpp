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
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "grid.hpp"
#include "support/environment.hpp"
#include "tcgen05.hpp"
#include "wgmma.hpp"

namespace qfuse::emulator {
namespace {

constexpr unsigned kWarpSize = 32;
constexpr std::size_t kStackBytes = 64 << 10;
constexpr unsigned char kPoison = 0xFF;  // NaN in every float type

struct Barrier {
  unsigned expected = 0;
  unsigned arrived = 0;
  unsigned phase = 0;
  long missing_bytes = 0;

  unsigned arrive() {
    const unsigned arrived_in = phase;
    ++arrived;
    end_phase_if_complete();
    return arrived_in;
  }

  void end_phase_if_complete() {
    if (arrived != expected || missing_bytes != 0) return;
    arrived = 0;
    ++phase;
  }
};

// Consecutive phases use different storage, so a fast thread cannot spoil what a slow one reads.
struct Warp {
  Barrier barrier{kWarpSize};
  std::array<LaneData, 2> data{};
};

struct Block {
  Barrier barrier;
  Barrier first_threads;
  std::array<bool, 2> all_voted{};
  std::unique_ptr<unsigned char, decltype(&std::free)> shared{nullptr, std::free};
  TensorCore tensor_core{{}};
};

struct Copy {
  void* target;
  std::array<unsigned char, 16> data;
  int size;
};

void land(std::vector<Copy>& copies) {
  for (const Copy& copy : std::exchange(copies, {}))
    std::memcpy(copy.target, copy.data.data(), copy.size);
}

struct SharedBarrier {
  Barrier counts;
  std::vector<Copy> copies{};
  std::size_t tensor_work = 0;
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
  std::deque<std::vector<Product>> products{1};  // by commit; the last is still open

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
      if (posix_memalign(&memory, 1024, grid.shared_bytes) != 0) report_fault("no shared memory");
      block.shared.reset(
          static_cast<unsigned char*>(std::memset(memory, kPoison, grid.shared_bytes)));
      block.tensor_core = TensorCore({block.shared.get(), grid.shared_bytes});
    }
    static std::deque<std::array<char, kStackBytes>> stacks;
    stacks.resize(std::max(stacks.size(), threads_.size()));
    for (unsigned i = 0; i < threads_.size(); ++i) {
      Thread& thread = threads_[i];
      thread.position = {static_cast<int>(i % grid.threads), first_block + i / grid.threads,
                         grid.blocks, static_cast<int>(i / grid.threads)};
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
    for (const Block& block : blocks) {
      if (block.tensor_core.is_allocated()) report_fault("tensor memory that was never freed");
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
  std::map<const void*, SharedBarrier> shared_barriers;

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
    --running_cluster->barrier.expected;
    running_cluster->barrier.end_phase_if_complete();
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

SharedBarrier& shared_barrier_at(const void* address) {
  const auto found = running_cluster->shared_barriers.find(address);
  if (found == running_cluster->shared_barriers.end())
    report_fault("a barrier that was never set up");
  return found->second;
}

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

int capability() {
  static const int value =
      std::stoi(path_from_environment("QFUSE_EMULATED_CAPABILITY").value_or("90"));
  return value;
}

bool has_defect() {
  static const bool value = is_switched_on("QFUSE_EMULATED_DEFECT");
  return value;
}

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

void sync_first(unsigned threads) {
  Barrier& barrier = running->block->first_threads;
  barrier.expected = threads;
  running_cluster->wait(barrier, barrier.arrive());
}

void arrive_at_cluster() { running->cluster_phase = running_cluster->barrier.arrive(); }
void wait_for_cluster() { running_cluster->wait(running_cluster->barrier, running->cluster_phase); }

unsigned char* shared_memory() { return running->block->shared.get(); }

void* address_in_peer(void* shared, int rank) {
  return running_cluster->blocks.at(rank).shared.get() +
         (static_cast<unsigned char*>(shared) - shared_memory());
}

void start_copy(void* shared, const void* data, int size) {
  Copy& copy = running->copies.emplace_back(Copy{shared, {}, size});
  std::memcpy(copy.data.data(), data, size);
  std::memset(shared, kPoison, size);
}

void finish_copies() { land(running->copies); }

void init_barrier(const void* barrier, unsigned arrivals) {
  running_cluster->shared_barriers[barrier] = {{arrivals}};
}

void arrive(const void* barrier, unsigned expected_bytes) {
  SharedBarrier& shared = shared_barrier_at(barrier);
  shared.counts.missing_bytes += expected_bytes;
  shared.counts.arrive();
}

void hand_copies_to(const void* barrier, bool counted) {
  SharedBarrier& shared = shared_barrier_at(barrier);
  for (const Copy& copy : std::exchange(running->copies, {})) {
    shared.copies.push_back(copy);
    if (counted) shared.counts.missing_bytes -= copy.size;
  }
  shared.counts.end_phase_if_complete();
}

void wait_for_phase(const void* barrier, unsigned parity) {
  SharedBarrier& shared = shared_barrier_at(barrier);
  if (shared.counts.phase % 2 == parity) running_cluster->wait(shared.counts, shared.counts.phase);
  land(shared.copies);
  running->block->tensor_core.finish_until(shared.tensor_work);
}

void start_product(const Product& product) { running->products.back().push_back(product); }
void commit_products() { running->products.emplace_back(); }

void finish_products(unsigned pending) {
  for (auto& commits = running->products; commits.size() > pending + 1; commits.pop_front()) {
    for (const Product& product : commits.front()) {
      add_product(product, shared_memory(), running->position.thread % kWarpSize);
    }
  }
}

unsigned allocate_tensor_memory(unsigned columns) {
  return running->block->tensor_core.allocate(columns);
}

void free_tensor_memory(unsigned address, unsigned columns) {
  running->block->tensor_core.free(address, columns);
}

void start_tensor_work(const AtomCopy& copy) { running->block->tensor_core.start(copy); }
void start_tensor_work(const TensorProduct& product) { running->block->tensor_core.start(product); }

void commit_tensor_work(const void* barrier) {
  shared_barrier_at(barrier).tensor_work = running->block->tensor_core.started();
  arrive(barrier, 0);
}

float load_sum(unsigned address, unsigned column) {
  return running->block->tensor_core.load(address, running->position.thread, column);
}

void report_fault(const char* what) {
  std::fprintf(stderr, "emulator: %s\n", what);
  std::abort();
}

}  // namespace qfuse::emulator
