#pragma once

#include "tune/contest.hpp"

namespace qfuse::tune {

struct Settings {
  Effort effort;
  std::string jsonl;         // empty for none
  std::string required_gpu;  // whole words of its name, or its architecture; empty for any
};

// Tunes each kernel of the cases, and adds the decisions to the tuning file. The cases may depend
// on the GPU's SMs. This process must not have used CUDA.
void tune(const std::function<std::vector<Case>(int sm_count)>& cases, const Settings& settings);

}  // namespace qfuse::tune
