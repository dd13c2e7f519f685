#pragma once

#include <set>

#include "cell.hpp"
#include "qfuse/fusion.hpp"
#include "qfuse/tensor.hpp"

namespace qfuse::bench {

struct Workload {
  Fusion fusion;
  HostTensors inputs;
  std::set<std::string> resident;  // small tensors that all calls share; the others rotate
  std::size_t read_bytes = 0;      // what the floor must move
  std::size_t written_bytes = 0;
  std::vector<std::int64_t> group_rows{};
  int reads = 1;  // how often the floor reads its input
};

Fusion fusion_of(const Cell& cell);
Workload workload_of(const Cell& cell);

}  // namespace qfuse::bench
