#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <future>
#include <thread>
#include <vector>

namespace qfuse {

inline std::int64_t core_count() {
  static const std::int64_t cores = std::max(1U, std::thread::hardware_concurrency());
  return cores;
}

// Calls work(begin, end) on ranges that cover [0, count), each worth a thread. It must not throw.
template <class Work>
void parallel_ranges(std::int64_t count, std::int64_t operations_each, Work work) {
  constexpr std::int64_t kOperationsPerThread = 1 << 17;
  const std::int64_t least = std::max<std::int64_t>(1, kOperationsPerThread / operations_each);
  const std::int64_t parts = std::clamp<std::int64_t>(count / least, 1, core_count());
  std::vector<std::jthread> helpers;
  for (std::int64_t part = 1; part < parts; ++part) {
    helpers.emplace_back(work, count * part / parts, count * (part + 1) / parts);
  }
  work(0, count / parts);
}

// Sets target[i] = make(i) for every i.
template <class Target, class Make>
void parallel_fill(Target& target, Make make) {
  parallel_ranges(std::ssize(target), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) target[i] = make(i);
  });
}

// Calls work(i) for each i below `count`. An exception stops further calls, and is passed on.
template <class Work>
void run_together(std::size_t count, Work work, std::int64_t threads = core_count()) {
  if (count == 1) return static_cast<void>(work(0));
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> workers(std::min<std::size_t>(threads, count));
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      try {
        for (std::size_t i = next++; i < count; i = next++) work(i);
      } catch (...) {
        next = count;
        throw;
      }
    });
  }
  for (std::future<void>& worker : workers) worker.get();
}

}  // namespace qfuse
