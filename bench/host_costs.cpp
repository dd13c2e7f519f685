#include <chrono>
#include <cstdlib>

#include "measure.hpp"
#include "support/atomic_files.hpp"
#include "support/files.hpp"
#include "testing/process.hpp"

namespace qfuse::bench {
namespace {

constexpr const char* kProbeResult = "microseconds";

template <class Work>
double microseconds_in(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

struct BareDriver {
  QFUSE_DRIVER_ENTRY(LaunchKernel, 4000);
};

double run_probe(const Cell& cell, const std::filesystem::path& cache) {
  const int status = run_process(
      {"/proc/self/exe", "--probe-start", cache, "--format", std::string(name_of(cell.format.kind)),
       "--block", fmt::to_string(cell.format.block), "--dtype", std::string(name_of(cell.dtype)),
       "-m", fmt::to_string(cell.m), "-n", fmt::to_string(cell.n), "-k", fmt::to_string(cell.k),
       "--op", "matmul"});
  if (status != 0) fail("the process that times a start ended with status {}", status);
  return std::stod(read_file(cache / kProbeResult));
}

}  // namespace

Result measure_launch(const Cell& cell, const CompileOptions& options) {
  // Few enough that the launch queue never fills.
  constexpr int kCallsPerRound = 200;
  constexpr int kRounds = 51;
  const Workload work = workload_of(cell);
  const Program program = compile(work.fusion, options);
  const testing::Staged staged = stage(work);
  const testing::GraphStream& stream = timing_stream();
  const BareDriver bare;
  CUfunction empty =
      runtime::Device::get().load(R"(extern "C" __global__ void empty() {})", "empty", 0);

  const auto round = [&](auto call) {
    call(0);
    stream.wait();
    return microseconds_in([&] {
             for (int i = 0; i < kCallsPerRound; ++i) call(i);
           }) /
           kCallsPerRound;
  };
  std::vector<double> runs;
  std::vector<double> launches;
  for (int i = 0; i < kRounds; ++i) {
    runs.push_back(
        round([&](int call) { staged.enqueue(program, call % staged.copies(), stream.get()); }));
    launches.push_back(round([&](int /*call*/) {
      runtime::check(bare.LaunchKernel(empty, 1, 1, 1, 32, 1, 1, 0, stream.get(), nullptr, nullptr),
                     "launching an empty kernel");
    }));
  }
  stream.wait();
  return {summarize(runs), summarize(launches).median_us};
}

Result measure_start(const Cell& cell, bool warm_cache) {
  constexpr int kProcesses = 3;
  std::vector<double> samples;
  for (int i = 0; i < kProcesses; ++i) {
    const TemporaryFolder cache;
    if (warm_cache) run_probe(cell, cache.path());
    samples.push_back(run_probe(cell, cache.path()));
  }
  return {summarize(samples)};
}

void probe_start(const Cell& cell, const std::filesystem::path& cache) {
  setenv("QFUSE_CACHE_DIR", cache.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): no thread yet
  runtime::Device::get();
  const double elapsed = microseconds_in([&] { compile(fusion_of(cell)).prepare(); });
  write_file(cache / kProbeResult, fmt::to_string(elapsed));
}

}  // namespace qfuse::bench
