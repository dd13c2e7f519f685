// A job is one kernel at one size.
#pragma once

#include "tune/candidates.hpp"
#include "tune/trial.hpp"

namespace qfuse::tune {

struct Case {
  std::string name;
  Fusion fusion;
  Sizes sizes;
};

struct Job {
  std::string name;    // of its case
  std::string kernel;  // as the tuning file has it
  std::int64_t rows;
  std::function<Trial()> trial;
  std::function<std::vector<Candidate>(const plan::Target&, std::size_t most)> candidates;
  std::function<Trial()> pair_trial{};  // for one matrix, whose strategy pairs will take
  bool follows_last_decision = false;   // the candidates of a pair do
};

// In order, and each only once. A pair of matmuls comes after one of them alone.
std::vector<Job> jobs_of(const std::vector<Case>& cases);

}  // namespace qfuse::tune
