// Compiles on all cores.
#pragma once

#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "qfuse/program.hpp"

namespace qfuse::testing {

// Calls work(i) for each i below `count`. The first exception is passed on.
template <class Work>
void run_together(std::size_t count, Work work) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> workers(std::max(1U, std::thread::hardware_concurrency()));
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (std::size_t i = next++; i < count; i = next++) work(i);
    });
  }
  for (std::future<void>& worker : workers) worker.get();
}

// Later programs with the same kernels find them loaded.
inline void prepare_together(const std::vector<Program>& programs, const Sizes& sizes = {}) {
  run_together(programs.size(), [&](std::size_t i) { programs[i].prepare(sizes); });
}

}  // namespace qfuse::testing
