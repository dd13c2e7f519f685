// What an emulated kernel can ask of the machine. No includes, so that kernels compile quickly.
#pragma once

#pragma GCC visibility push(default)
namespace qfuse::emulator {

struct Position {
  int thread;
  unsigned block;
  unsigned blocks;
  int rank;  // in its cluster
};

const Position& position();

// 90, unless QFUSE_EMULATED_CAPABILITY says otherwise.
int capability();

// With QFUSE_EMULATED_DEFECT set, FP4 conversions round their ties away from zero.
bool has_defect();

// What each lane of a warp brought to one collective instruction.
struct alignas(16) LaneData {
  unsigned char bytes[32][48];
};

const LaneData& exchange_in_warp(const void* data, int size);
bool vote_in_block(bool vote);
void sync_first(unsigned threads);
void arrive_at_cluster();
void wait_for_cluster();

unsigned char* shared_memory();
void* address_in_peer(void* shared, int rank);

// The target is spoiled at once and filled only by the wait, which shows both kinds of race.
void start_copy(void* shared, const void* data, int size);
void finish_copies();

// Barriers in shared memory. The copies that one is handed land when a thread has waited for it.
void init_barrier(const void* barrier, unsigned arrivals);
void arrive(const void* barrier, unsigned expected_bytes);
void hand_copies_to(const void* barrier, bool counted);
void wait_for_phase(const void* barrier, unsigned parity);

// One thread's part of a wgmma. It is made only by the wait, which shows operands that changed.
struct Product {
  float* sums;
  int columns;
  bool is_bf16;
  unsigned long long descriptor;
  const unsigned* registers;  // the thread's own four of A
  unsigned pairs[2][8]{};     // its two rows of A
};

void start_product(const Product& product);
void commit_products();
void finish_products(unsigned pending);

// The work of tcgen05. It is done only by a wait for the barrier that it was committed to.
struct AtomCopy {
  unsigned address;
  unsigned long long descriptor;
};

struct TensorProduct {
  unsigned bits;  // these two stand for the instruction's spelling
  unsigned scale_block;
  unsigned sums;
  unsigned long long a;
  unsigned long long b;
  unsigned instruction;
  unsigned a_scales;
  unsigned b_scales;
  bool adds;
};

unsigned allocate_tensor_memory(unsigned columns);
void free_tensor_memory(unsigned address, unsigned columns);
void start_tensor_work(const AtomCopy& copy);
void start_tensor_work(const TensorProduct& product);
void commit_tensor_work(const void* barrier);
float load_sum(unsigned address, unsigned column);

[[noreturn]] void report_fault(const char* what);

}  // namespace qfuse::emulator
#pragma GCC visibility pop
