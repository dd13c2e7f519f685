#include "plan/architecture.hpp"

#include <array>

#include "support/named.hpp"

namespace qfuse::plan {
namespace {

constexpr int kKilobyte = 1024;

constexpr Architecture kA100{
    .name = "sm_80",
    .capability = 80,
    .sm_count = 108,
    .shared_bytes_per_sm = 164 * kKilobyte,
    .memory_bytes_per_clock = 12,
    .prefetch_bytes = 0,
    .mma_tokens = 32,
    .mma_stages = 6,
    .large_stages = 5,
    .spills_sooner = false,
    .crossover = {.sure_tokens = 32, .most_tokens = 48},
    .quantize_tile = {.m = 2, .k = 16, .warps = 4},
    .grouped_tile = {.m = 4, .k = 16, .warps = 4, .blocks_per_sm = 32},
    .pointwise_tile = {.m = 2, .k = 8, .warps = 8},
    .nest_tile = {.m = 1, .k = 16, .warps = 16, .blocks_per_sm = 1},
    .measured = false,
};

constexpr Architecture kH100{
    .name = "sm_90a",
    .capability = 90,
    .sm_count = 132,
    .shared_bytes_per_sm = 228 * kKilobyte,
    .memory_bytes_per_clock = 14.2,
    .prefetch_bytes = 32 * kKilobyte,
    .mma_tokens = 48,
    .mma_stages = 6,
    .large_stages = 5,
    .spills_sooner = false,
    .crossover = {.sure_tokens = 16, .most_tokens = 48},
    .quantize_tile = {.m = 2, .k = 16, .warps = 4},
    .grouped_tile = {.m = 4, .k = 16, .warps = 4, .blocks_per_sm = 32},
    .pointwise_tile = {.m = 2, .k = 8, .warps = 8},
    .nest_tile = {.m = 1, .k = 16, .warps = 16, .blocks_per_sm = 1},
    .measured = true,
};

// 8 TB/s give an SM about twice an H100's bandwidth, so it keeps more loads in flight.
constexpr Architecture kB200{
    .name = "sm_100a",
    .capability = 100,
    .sm_count = 148,
    .shared_bytes_per_sm = 228 * kKilobyte,
    .memory_bytes_per_clock = 26,
    .prefetch_bytes = 64 * kKilobyte,
    .mma_tokens = 48,
    .mma_stages = 8,
    .large_stages = 6,
    .spills_sooner = true,
    .crossover = {.sure_tokens = 0, .most_tokens = 48},
    .quantize_tile = {.m = 4, .k = 16, .warps = 4},
    .grouped_tile = {.m = 4, .k = 16, .warps = 8, .blocks_per_sm = 16},
    .pointwise_tile = {.m = 4, .k = 8, .warps = 8},
    .nest_tile = {.m = 1, .k = 16, .warps = 16, .blocks_per_sm = 1},
    .measured = false,
};

// It has a B200's sizes. Its crossover was measured on a B300, with bitsandbytes' kernels.
constexpr Architecture kB300{
    .name = "sm_103a",
    .capability = 103,
    .sm_count = 148,
    .shared_bytes_per_sm = 228 * kKilobyte,
    .memory_bytes_per_clock = 26,
    .prefetch_bytes = 64 * kKilobyte,
    .mma_tokens = 48,
    .mma_stages = 8,
    .large_stages = 6,
    .spills_sooner = true,
    .crossover = {.sure_tokens = 0, .most_tokens = 48, .wide_share = 0.75},
    .quantize_tile = {.m = 4, .k = 16, .warps = 4},
    .grouped_tile = {.m = 4, .k = 16, .warps = 8, .blocks_per_sm = 16},
    .pointwise_tile = {.m = 4, .k = 8, .warps = 8},
    .nest_tile = {.m = 1, .k = 16, .warps = 16, .blocks_per_sm = 1},
    .measured = false,
};

// Cards with graphics memory and 100 KB of shared memory take the A100's tiles.
constexpr Architecture desktop(std::string_view name, int capability, int sm_count,
                               double memory_bytes_per_clock) {
  Architecture arch = kA100;
  arch.name = name;
  arch.capability = capability;
  arch.sm_count = sm_count;
  arch.shared_bytes_per_sm = 100 * kKilobyte;
  arch.memory_bytes_per_clock = memory_bytes_per_clock;
  return arch;
}

constexpr std::array kArchitectures{
    kA100, desktop("sm_86", 86, 82, 6),     desktop("sm_89", 89, 128, 3), kH100, kB200,
    kB300, desktop("sm_120a", 120, 170, 4),
};

}  // namespace

const Architecture& architecture_named(std::string_view name) {
  for (const Architecture& arch : kArchitectures) {
    if (name == fmt::format("sm_{}", arch.capability)) return arch;
  }
  return row_named(kArchitectures, name, "architecture");
}

Architecture architecture_of_device(std::string_view name, int capability, int sm_count,
                                    int shared_bytes_per_sm) {
  Architecture arch = kArchitectures.front();
  for (const Architecture& known : kArchitectures) {
    if (known.capability <= capability) arch = known;
  }
  if (arch.capability != capability) arch.crossover.wide_share = 0;
  arch.name = name;
  arch.capability = capability;
  arch.sm_count = sm_count;
  arch.shared_bytes_per_sm = shared_bytes_per_sm;
  return arch;
}

}  // namespace qfuse::plan
