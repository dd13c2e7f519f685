#include "plan/strategy.hpp"

#include <algorithm>

#include "ir/typing.hpp"

namespace qfuse::plan {
namespace {

struct StrategyInfo {
  Strategy strategy;
  std::string_view name;
};

constexpr std::array<StrategyInfo, 6> kStrategies{{{Strategy::Simt, "simt"},
                                                   {Strategy::Mma, "mma"},
                                                   {Strategy::MmaLarge, "mma-large"},
                                                   {Strategy::Wgmma, "wgmma"},
                                                   {Strategy::Tcgen05, "tcgen05"},
                                                   {Strategy::Dequantize, "dequantize"}}};

bool needs_only_padding(const MatmulProblem& problem) {
  return why_not_tensor_cores(problem) && problem.k < ir::kMaxIndexedSize / 2 &&
         !why_not_tensor_cores(after_decoding(problem, Decoded::Padded));
}

// Beyond so many tokens, two more passes over the weights cost less on an H100 than the fp32 cores.
// Those load single elements unless K is a multiple of 8, and need many rows to fill the GPU.
int most_unpadded_tokens(const MatmulProblem& problem) {
  if (problem.k % 8 == 0) return problem.n > 2048 ? 24 : 4;
  return problem.groups == 0 && std::int64_t{problem.n} * problem.k >= 1 << 20 ? 0 : 4;
}

// Rounded weights have one error for each code of a block, so in long blocks the errors would add
// up. And f16 cannot hold every scale.
bool survives_rounding(const MatmulProblem& problem) {
  constexpr int kLongestBlock = 64;
  if (!problem.format || info(*problem.format).has_global_scale()) return true;  // both are exact
  const int block = problem.format->block;
  return problem.activation == DType::BF16 && block != kWholeRow && block <= kLongestBlock;
}

bool repays_padding(const MatmulProblem& problem) {
  return survives_rounding(problem) &&
         problem.most_tokens > most_unpadded_tokens(problem) * std::max(problem.groups, 1);
}

}  // namespace

std::string_view name_of(Strategy strategy) {
  return kStrategies.at(static_cast<std::size_t>(strategy)).name;
}

std::optional<Strategy> strategy_named(std::string_view name) {
  if (name.empty()) return {};
  return row_named(kStrategies, name, "matmul strategy").strategy;
}

Strategy strategy_of(const Tile& matmul_tile) {
  if (const auto* const large = std::get_if<LargeTile>(&matmul_tile)) {
    return large->wgmma != 0 ? Strategy::Wgmma : Strategy::MmaLarge;
  }
  if (std::holds_alternative<Tcgen05Tile>(matmul_tile)) return Strategy::Tcgen05;
  return std::holds_alternative<MmaTile>(matmul_tile) ? Strategy::Mma : Strategy::Simt;
}

Decoded decoded_for(std::optional<Strategy> strategy, const MatmulProblem& problem) {
  if (strategy == Strategy::Tcgen05 && problem.is_block_scaled()) return Decoded::Neither;
  if (strategy != Strategy::Simt && needs_only_padding(problem) &&
      (strategy || repays_padding(problem))) {
    return Decoded::Padded;
  }
  const bool needs_floats = strategy == Strategy::Tcgen05 || strategy == Strategy::Dequantize;
  return needs_floats && problem.format ? Decoded::Both : Decoded::X;
}

MatmulProblem after_decoding(MatmulProblem problem, Decoded decoded) {
  if (decoded != Decoded::Neither) problem.x_format.reset();
  if (decoded >= Decoded::Both && problem.format) {
    problem.format.reset();
    problem.weight_dtype = problem.activation;
  }
  if (decoded == Decoded::Padded) problem.k = static_cast<int>(padded_depth(problem.k));
  return problem;
}

std::optional<std::string> why_not_tensor_cores(const MatmulProblem& problem) {
  if (problem.activation == DType::F32) return "tensor cores take bf16 or f16 activations, not f32";
  if (!problem.format && problem.weight_dtype != problem.activation) {
    return fmt::format("tensor cores cannot multiply {} by {}", name_of(problem.activation),
                       name_of(problem.weight_dtype));
  }
  // Rows are copied in pieces of 16 bytes.
  const int multiple = std::max(device::kLeastSpanK, 128 / problem.weight_bits());
  if (problem.k % multiple != 0) {
    return fmt::format("the tensor-core kernel needs K to be a multiple of {}, not {}", multiple,
                       problem.k);
  }
  return {};
}

std::optional<std::string> obstacle_to(Strategy strategy, const MatmulProblem& problem,
                                       const Architecture& arch) {
  if (strategy == Strategy::Simt) return {};
  if (strategy == Strategy::Mma && problem.groups > 0) return "it does not take groups";
  if (strategy == Strategy::Wgmma && !arch.has_wgmma()) {
    return fmt::format("it needs sm_90a, not {}", arch.name);
  }
  if (strategy == Strategy::Tcgen05 && !arch.has_tcgen05()) {
    return fmt::format("it needs sm_100a or sm_103a, not {}", arch.name);
  }
  return why_not_tensor_cores(problem);
}

}  // namespace qfuse::plan
