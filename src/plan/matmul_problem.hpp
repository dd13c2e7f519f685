// All that decides the kernel of a matmul. Its epilogue does not.
#pragma once

#include <optional>

#include "formats/formats.hpp"
#include "ir/graph.hpp"

namespace qfuse::plan {

// The largest M of each size class. The last class has no end; it is planned as this. Classes are
// close, so that one more token never costs much, and most share their kernel with another.
inline constexpr std::array kTokenClasses{
    4,    8,    16,   24,   32,   40,    48,    64,    80,    96,    128,   160,  192,
    224,  256,  320,  384,  448,  512,   576,   640,   768,   896,   1024,  1280, 1536,
    2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 65536, 131072};

int token_class(std::int64_t tokens);

struct MatmulProblem {
  int most_tokens;  // of the size class
  int n;
  int k;
  DType activation;                // what x is, or is decoded to
  std::optional<Format> x_format;  // with linear scales, unless it is block-scaled
  std::optional<Format> format;
  DType weight_dtype;  // of weights without a format
  int matrices;        // that multiply the same x
  int groups;          // 0 unless it is a grouped matmul

  int weight_bits() const { return format ? info(*format).bits : 16; }  // on tensor cores

  // Whether tcgen05 can multiply both operands as they are stored.
  bool is_block_scaled() const { return x_format && x_format->layout != ScaleLayout::Linear; }

  MatmulProblem with_matrices(int count) const {
    MatmulProblem problem = *this;
    problem.matrices = count;
    return problem;
  }
};

// With the operands as the user gave them, whatever the planner has put between.
MatmulProblem problem_of(const ir::Graph& graph, const ir::Node& matmul, int size_class);

// Its name in tuning files.
std::string describe(const MatmulProblem& problem);

}  // namespace qfuse::plan
