// Where each buffer of a run lies: in the caller's tensors or in the workspace.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ir/binding.hpp"
#include "plan/temporaries.hpp"
#include "qfuse/program.hpp"

namespace qfuse::runtime {

class MemoryMap {
 public:
  // Refuses null, misaligned and overlapping tensors.
  MemoryMap(const ir::Graph& graph, const ir::Binding& binding);

  // Refuses a workspace that is too small, misaligned, or shared with a tensor.
  void check_workspace(Workspace workspace, std::size_t needed_bytes) const;

  void place_temporaries(std::span<const plan::Temporary> temporaries, const void* workspace);

  std::uint64_t address_of(ir::Buffer buffer) const { return addresses_[slot_of(buffer)]; }
  std::int64_t row_gap_of(ir::NodeId input) const { return row_gaps_[input]; }

 private:
  struct Range {
    std::uint64_t begin;
    std::uint64_t end;
    const Tensor* tensor;
  };

  static std::size_t slot_of(ir::Buffer buffer) {
    return kPartNames.size() * static_cast<std::size_t>(buffer.node) +
           static_cast<std::size_t>(buffer.part);
  }

  Range add(const ir::Port& port, const Tensor& tensor, const char* side);
  const Tensor* overlapping(Range range) const;

  const ir::Graph& graph_;
  const Sizes& sizes_;
  std::vector<std::uint64_t> addresses_;
  std::vector<std::int64_t> row_gaps_;
  std::vector<Range> ranges_;
};

std::size_t workspace_bytes(const ir::Graph& graph, std::span<const plan::Temporary> temporaries,
                            const Sizes& sizes);

}  // namespace qfuse::runtime
