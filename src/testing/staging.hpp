// A fusion's tensors on the GPU, in several copies so that timed calls stay out of L2.
#pragma once

#include <set>

#include "qfuse/program.hpp"

namespace qfuse::testing {

class Copies {
 public:
  // Each has `bytes`, and is filled by repeating `pattern`.
  Copies(std::size_t bytes, int count, const HostTensor& pattern);

  void* operator[](int copy) const {
    return static_cast<std::byte*>(memory_.data()) + copy % count_ * stride_;
  }

 private:
  std::size_t stride_;
  int count_;
  DeviceTensor memory_;
};

struct Rotation {
  int copies = 1;
  std::set<std::string> resident{};  // tensors that all copies share
  std::size_t workspace_bytes = 0;
  int workspaces = 1;
};

class Staged {
 public:
  // An input that is larger than its pattern repeats it.
  Staged(const Fusion& fusion, Sizes sizes, const HostTensors& patterns, const Rotation& rotation);

  int copies() const { return static_cast<int>(inputs_.size()); }
  void enqueue(const Program& program, int copy, Stream stream) const {
    program.run(inputs_[copy], outputs_[copy], stream, workspaces_[copy], sizes_);
  }

  // Runs on the first copy, into outputs that start as zeros. The next call overwrites the result.
  const HostTensors& results_of(const Program& program);

 private:
  Sizes sizes_;
  std::vector<Copies> memory_;
  std::vector<Tensors> inputs_;
  std::vector<Tensors> outputs_;
  std::vector<Workspace> workspaces_;
  HostTensors results_;
};

}  // namespace qfuse::testing
