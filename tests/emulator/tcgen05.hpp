// An SM's tensor memory and tcgen05's work on it, from the raw descriptors. It shares no code with
// the kernel. Work is done as late as the barriers allow, so that a missing wait shows.
#pragma once

#include <cstddef>
#include <deque>
#include <span>
#include <variant>
#include <vector>

#include "machine.hpp"

namespace qfuse::emulator {

class TensorCore {
 public:
  explicit TensorCore(std::span<const unsigned char> shared) : shared_(shared) {}

  unsigned allocate(unsigned columns);
  void free(unsigned address, unsigned columns);
  bool is_allocated() const { return !cells_.empty(); }

  void start(const AtomCopy& copy);
  void start(const TensorProduct& product);

  // The count of all work that was ever started.
  std::size_t started() const { return finished_ + pending_.size(); }
  void finish_until(std::size_t count);

  float load(unsigned address, unsigned thread, unsigned column);

 private:
  struct Instruction;

  unsigned& cell(unsigned lane, unsigned column);
  unsigned char shared_byte(std::size_t address) const;
  unsigned char operand_byte(unsigned long long descriptor, unsigned row, unsigned byte) const;
  std::vector<float> operand(const Instruction& instruction, unsigned long long descriptor,
                             unsigned scales, unsigned first_scale, unsigned rows);
  void run(const AtomCopy& copy);
  void run(const TensorProduct& product);

  std::span<const unsigned char> shared_;
  std::vector<unsigned> cells_;
  std::deque<std::variant<AtomCopy, TensorProduct>> pending_;
  std::size_t finished_ = 0;
};

}  // namespace qfuse::emulator
