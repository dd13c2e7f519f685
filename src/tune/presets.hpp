// Ready lists of cases.
#pragma once

#include "tune/jobs.hpp"

namespace qfuse::tune {

struct Layer {
  std::string name;
  std::int64_t n;
  std::int64_t k;
  std::vector<std::int64_t> tokens;
  std::int64_t groups = 0;
};

struct Operands {
  Format format;
  DType dtype = DType::BF16;
  bool quantizes_x = false;
};

// The built-in matmul, at each number of tokens.
void add_cases(std::vector<Case>& cases, const Layer& layer, const Operands& operands);

std::vector<std::string> preset_names();

// The presets about quantizing and about block-scaled matmuls have their own formats.
void add_preset(std::vector<Case>& cases, std::string_view name, const Operands& operands,
                int sm_count);

}  // namespace qfuse::tune
