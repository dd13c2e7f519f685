#include "tune/tuner.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <cctype>
#include <future>

#include "jit/nvrtc.hpp"
#include "runtime/target.hpp"
#include "runtime/tuning_file.hpp"
#include "support/files.hpp"
#include "tune/report.hpp"

namespace qfuse::tune {
namespace {

// With a space at either end, so that "A10" is not found in "A100".
std::string as_words(std::string_view name) {
  std::string words = " ";
  for (const unsigned char c : name) words += c == '-' ? ' ' : static_cast<char>(std::tolower(c));
  return words + ' ';
}

const runtime::Device& required_gpu(const std::string& required) {
  if (const std::optional<std::string> reason = why_no_gpu())
    fail("tuning needs a GPU: {}", *reason);
  const runtime::Device& gpu = runtime::Device::get();
  const plan::Architecture& arch = gpu.architecture();
  const std::string names =
      as_words(fmt::format("{} {} sm_{}", gpu.name(), arch.name, arch.capability));
  if (!required.empty() && names.find(as_words(required)) == std::string::npos) {
    fail("the GPU is '{}' ({}), but '{}' is required", gpu.name(), arch.name, required);
  }
  return gpu;
}

// The next job compiles while this one is timed. It must not take the timing thread's core.
std::future<Preparation> prepare_meanwhile(const Job& job, const Effort& effort) {
  return std::async(std::launch::async, [&job, effort, target = runtime::target_for({})] {
    setpriority(PRIO_PROCESS, gettid(), PRIO_MAX);
    return prepare_contest(job, target, effort);
  });
}

void do_job(const Job& job, Preparation preparation, const runtime::Device& gpu,
            const Settings& settings, Watch& watch) {
  Outcome outcome{
      job, settings.effort, hold_contest(std::move(preparation), settings.effort, watch), {}};
  outcome.decision = decide(outcome.contestants);
  if (const std::optional<Decision>& decision = outcome.decision) {
    // A default is written too, as it may undo an earlier choice.
    runtime::add_tuning(gpu.name(), job.kernel,
                        {outcome.contestants[decision->chosen].candidate.request,
                         decision->chosen == 0 ? 0 : decision->gain});
  }
  if (!settings.jsonl.empty()) append_lines(settings.jsonl, json_line_of(outcome));
  fmt::print("{}", summary_of(outcome));
  watch.finish_job(outcome.decision.has_value());
}

}  // namespace

void tune(const std::function<std::vector<Case>(int sm_count)>& cases, const Settings& settings) {
  const std::size_t without_result = supervise([&](Watch& watch) {
    const runtime::Device& gpu = required_gpu(settings.required_gpu);
    const std::vector<Job> jobs = jobs_of(cases(gpu.architecture().sm_count));
    if (watch.job() == 0 && watch.failures().empty()) {
      const std::string nvrtc = jit::nvrtc_version();
      const std::filesystem::path path = runtime::writable_tuning_path();
      if (!settings.jsonl.empty()) append_lines(settings.jsonl, "");
      fmt::print("tuning for the {} with NVRTC {}, into {}\n", gpu.name(), nvrtc, path.string());
    }
    std::future<Preparation> next;
    while (watch.job() < jobs.size()) {
      const Job& job = jobs[watch.job()];
      if (watch.failures().empty()) {
        fmt::print("[{}/{}] {}, M = {}: {}\n", watch.job() + 1, jobs.size(), job.name, job.rows,
                   job.kernel);
      }
      std::fflush(stdout);
      Preparation preparation =
          next.valid() ? next.get()
                       : prepare_contest(job, runtime::target_for({}), settings.effort);
      if (&job != &jobs.back() && !jobs[watch.job() + 1].follows_last_decision) {
        next = prepare_meanwhile(jobs[watch.job() + 1], settings.effort);
      }
      do_job(job, std::move(preparation), gpu, settings, watch);
    }
  });
  if (without_result > 0) fail("no candidate passed for {} of the kernels", without_result);
}

}  // namespace qfuse::tune
