#include "tune/contest.hpp"

#include <algorithm>
#include <cmath>

#include "codegen/codegen.hpp"
#include "formats/dtypes.hpp"
#include "jit/cubins.hpp"
#include "plan/planner.hpp"
#include "support/parallel.hpp"
#include "testing/staging.hpp"

namespace qfuse::tune {
namespace {

// Long enough that the launch of a graph does not count.
constexpr double kSampleMicroseconds = 3000;
constexpr double kMostCalls = 512;

bool is_tcgen05(const Contestant& contestant) {
  return contestant.candidate.planned.strategy == name_of(plan::Strategy::Tcgen05);
}

// A trial, with a program for each contestant.
struct Field {
  Field(Trial own, const std::vector<plan::Target>& targets) : trial(std::move(own)) {
    for (const plan::Target& target : targets) programs.emplace_back(target, trial.fusion);
  }

  testing::Staged stage(const Sample& sample, int copies) const {
    std::size_t workspace = 0;
    for (const Program& program : programs)
      workspace = std::max(workspace, program.workspace_bytes(sample.sizes));
    return {trial.fusion, sample.sizes, sample.patterns, {copies, trial.resident, workspace}};
  }

  int copies_for_timing() const {
    const Sizes& sizes = trial.samples[0].sizes;
    std::size_t bytes = 1;
    for (const auto& specs : {programs[0].inputs(sizes), programs[0].outputs(sizes)}) {
      for (const TensorSpec& spec : specs) {
        if (!trial.resident.contains(spec.name)) bytes += byte_count(spec.dtype, spec.shape);
      }
    }
    return std::min(testing::copies_for(bytes), static_cast<int>(kMostCalls));
  }

  Trial trial;
  std::vector<Program> programs;
};

class Contest {
 public:
  Contest(std::vector<Contestant>& contestants, Watch& watch)
      : contestants_(contestants), watch_(watch) {
    for (const auto& [index, cause] : watch.failures()) contestants_.at(index).rejection = cause;
  }

  void check(const Field& field, bool only_tcgen05) {
    for (const Sample& sample : field.trial.samples) {
      testing::Staged staged = field.stage(sample, 1);
      for_each_left([&](std::size_t i) {
        if (only_tcgen05 && !is_tcgen05(contestants_[i])) return;
        contestants_[i].error =
            std::max(contestants_[i].error, sample.judge(staged.results_of(field.programs[i])));
      });
    }
  }

  void time(const Field& field, const Effort& effort) {
    const testing::Staged staged = field.stage(field.trial.samples[0], field.copies_for_timing());
    const testing::GraphStream& stream = testing::timing_stream();
    int next_copy = 0;
    const auto enqueue = [&](std::size_t i, int calls) {
      for (int call = 0; call < calls; ++call)
        staged.enqueue(field.programs[i], next_copy++ % staged.copies(), stream.get());
    };
    std::vector<std::optional<testing::Graph>> graphs(contestants_.size());
    std::vector<int> calls(contestants_.size());
    for_each_left([&](std::size_t i) {
      const double warm_up_us = testing::time_each(1, [&] { enqueue(i, effort.warm_ups); })[0];
      calls[i] = static_cast<int>(
          std::clamp(kSampleMicroseconds * effort.warm_ups / warm_up_us, 1.0, kMostCalls));
      // Its first launch uploads the graph.
      graphs[i].emplace(stream.get(), [&] { enqueue(i, calls[i]); }).replay();
      stream.wait();
    });
    // At its power limit, a GPU is slowed by what ran before. So the order changes.
    for (int round = 0; round < effort.rounds; ++round) {
      for_each_left(
          [&](std::size_t i) {
            contestants_[i].samples_us.push_back(
                testing::time_each(1, [&] { graphs[i]->replay(); })[0] / calls[i]);
          },
          round % 2 == 1);
    }
  }

 private:
  void for_each_left(const std::function<void(std::size_t)>& work, bool backwards = false) {
    for (std::size_t turn = 0; turn < contestants_.size(); ++turn) {
      const std::size_t i = backwards ? contestants_.size() - 1 - turn : turn;
      if (contestants_[i].passed()) watch_.guard(i, [&] { work(i); });
    }
  }

  std::vector<Contestant>& contestants_;
  Watch& watch_;
};

void compile_kernels(const Trial& trial, const plan::Target& target) {
  const plan::Planner planner(trial.fusion.graph(), target);
  for (const std::string& source : codegen::sources_to_run(planner, trial.samples[0].sizes))
    jit::cubin_for(source, target.arch.name);
}

}  // namespace

Preparation prepare_contest(const Job& job, plan::Target target, const Effort& effort) {
  Preparation ready{job.trial(), {}, {}};
  target.tuning = target.tuning.with(job.kernel, {});
  for (const Candidate& candidate : job.candidates(target, effort.candidates)) {
    ready.contestants.push_back({candidate});
    ready.targets.emplace_back(target).tuning = target.tuning.with(job.kernel, candidate.request);
  }
  if (job.pair_trial && std::ranges::any_of(ready.contestants, is_tcgen05))
    ready.pair_trial = job.pair_trial();
  run_together(ready.targets.size(), [&](std::size_t i) {
    try {
      compile_kernels(ready.trial, ready.targets[i]);
    } catch (const Error& error) {
      ready.contestants[i].rejection = error.what();
    }
  });
  return ready;
}

std::vector<Contestant> hold_contest(Preparation preparation, const Effort& effort, Watch& watch) {
  Contest contest(preparation.contestants, watch);
  const Field field(std::move(preparation.trial), preparation.targets);
  contest.check(field, /*only_tcgen05=*/false);
  if (preparation.pair_trial) {
    contest.check({std::move(*preparation.pair_trial), preparation.targets}, /*only_tcgen05=*/true);
  }
  contest.time(field, effort);
  return std::move(preparation.contestants);
}

std::optional<Decision> decide(const std::vector<Contestant>& contestants) {
  const auto time_of = [](const Contestant& each) {
    return each.passed() ? each.times().median_us : HUGE_VAL;
  };
  const auto best = std::ranges::min_element(contestants, {}, time_of);
  if (!best->passed()) return {};
  const auto fastest = static_cast<std::size_t>(best - contestants.begin());
  if (!contestants[0].passed()) return Decision{fastest, fastest, 0};
  const double gain = 1 - time_of(*best) / time_of(contestants[0]);
  return Decision{fastest, gain > kLeastGain ? fastest : 0, gain};
}

}  // namespace qfuse::tune
