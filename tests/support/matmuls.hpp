// One matmul, with inputs and a check against the CPU.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "plan/matmul_problem.hpp"
#include "support/checks.hpp"

namespace qfuse::test {

struct Problem {
  std::optional<Format> format;  // without one, the weights are of `dtype`
  DType dtype;
  std::int64_t n;
  std::int64_t k;

  // Adds the input `name`, and multiplies x by it.
  Value multiply(Fusion& fusion, const Value& x, const char* name,
                 std::optional<DType> result = {}) const;

  // x ["m", k], w -> y
  Fusion fusion(std::optional<DType> result = {}) const;

  // The tensors of the input `name` that stand for these floats.
  HostTensors weight_from(const HostTensor& floats, const std::string& name = "w") const;

  HostTensors inputs(const HostTensor& x, const HostTensor& weight) const;
  HostTensors inputs(std::int64_t m) const;

  void check_with(const HostTensors& inputs, const CompileOptions& options = {}) const;
  void check(const Extents& token_counts, const CompileOptions& options = {}) const;
};

// The same for grouped_matmul, with one such matrix for each expert.
struct GroupedProblem {
  Problem matrix;
  std::int64_t experts;
  bool has_bias = false;
  OffsetConvention convention = OffsetConvention::Starts;

  // x ["m", k], w, offsets, bias -> y. NVFP4 has a global scale for each expert.
  Fusion fusion() const;

  HostTensors inputs(std::int64_t m, const std::vector<std::int32_t>& offsets) const;
  void check(std::int64_t m, const std::vector<std::int32_t>& offsets,
             const CompileOptions& options = {}) const;
};

// The tuner's check: every element, at both ends of M's size class, at little cost to the CPU.
void check_every_element(plan::MatmulProblem problem, std::int64_t m,
                         const CompileOptions& options);

// The least K that tensor cores take in this format.
int depth_unit(const std::optional<Format>& format);

// The plan of the last kernel.
nlohmann::json kernel_of(const Program& program, std::int64_t m);
std::string strategy_of(const Program& program, std::int64_t m);

// Every way in which a matmul decodes weights or finds their scales.
std::vector<std::optional<Format>> every_weight_format();

}  // namespace qfuse::test
