// Checks and times the candidates of one job.
#pragma once

#include "testing/timing.hpp"
#include "tune/jobs.hpp"
#include "tune/supervisor.hpp"

namespace qfuse::tune {

struct Effort {
  int candidates = 20;
  int warm_ups = 20;
  int rounds = 7;
};

struct Contestant {
  Candidate candidate;
  std::string rejection{};  // empty if it passed
  double error = 0;
  std::vector<double> samples_us{};

  bool passed() const { return rejection.empty(); }
  testing::Times times() const { return testing::summarize(samples_us); }
};

// All of a contest that needs no GPU.
struct Preparation {
  Trial trial;
  std::vector<Contestant> contestants;  // the default comes first
  std::vector<plan::Target> targets;    // each plans one, just as it would from the tuning file
  std::optional<Trial> pair_trial{};    // no form of tcgen05 may come into use unchecked
};

// Compiles on all cores.
Preparation prepare_contest(const Job& job, plan::Target target, const Effort& effort);

std::vector<Contestant> hold_contest(Preparation preparation, const Effort& effort, Watch& watch);

constexpr double kLeastGain = 0.05;

struct Decision {
  std::size_t fastest;
  std::size_t chosen;  // the default, unless that was rejected or another gains enough
  double gain;         // the share of the default's time that the fastest saves
};

// Nothing if all were rejected.
std::optional<Decision> decide(const std::vector<Contestant>& contestants);

}  // namespace qfuse::tune
