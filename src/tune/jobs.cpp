#include "tune/jobs.hpp"

#include "ir/binding.hpp"
#include "plan/plan.hpp"
#include "plan/rowwise_tiles.hpp"

namespace qfuse::tune {
namespace {

Job matmul_job(const Case& each, const plan::MatmulProblem& problem, std::int64_t tokens) {
  Job job{each.name, describe(problem), tokens, [=] { return matmul_trial(problem, tokens); },
          [=](const plan::Target& target, std::size_t most) {
            return matmul_candidates(problem, target, most);
          }};
  job.follows_last_decision = problem.matrices > 1;
  if (problem.matrices == 1)
    job.pair_trial = [=] { return matmul_trial(problem.with_matrices(2), tokens); };
  return job;
}

Job rowwise_job(const Case& each, const plan::Segment& segment, const plan::Work& work) {
  const bool small = work.size_class == plan::Small;
  return {each.name, describe_rowwise(each.fusion.graph(), segment, small), work.rows,
          [=] { return rowwise_trial(each.fusion.graph(), segment, each.sizes); },
          [=](const plan::Target& target, std::size_t most) {
            return rowwise_candidates(each.fusion.graph(), segment, small, target.arch, most);
          }};
}

}  // namespace

std::vector<Job> jobs_of(const std::vector<Case>& cases) {
  std::vector<Job> jobs;
  std::set<std::pair<std::string, std::int64_t>> seen;
  const auto add = [&](Job job) {
    if (seen.emplace(job.kernel, job.rows).second) jobs.push_back(std::move(job));
  };
  for (const Case& each : cases) {
    const ir::Graph& graph = each.fusion.graph();
    ir::check_sizes(graph, each.sizes);
    for (const plan::Segment& segment : plan::segment_graph(graph, true).segments) {
      const plan::Work work = work_of(graph, segment, each.sizes);
      if (segment.helper || work.elements == 0) continue;
      if (!multiplies(graph, segment)) {
        add(rowwise_job(each, segment, work));
        continue;
      }
      const plan::MatmulProblem problem =
          plan::problem_of(graph, graph[*segment.anchor], work.size_class);
      add(matmul_job(each, problem, work.rows));
      if (segment.twin) add(matmul_job(each, problem.with_matrices(2), work.rows));
    }
  }
  return jobs;
}

}  // namespace qfuse::tune
