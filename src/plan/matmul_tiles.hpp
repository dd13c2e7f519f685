#pragma once

#include <optional>

#include "formats/formats.hpp"
#include "plan/architecture.hpp"
#include "qfuse/dtype.hpp"
#include "qfuse/format.hpp"

namespace qfuse::plan {

struct MatmulProblem {
  int most_tokens;  // of the size class
  int n;
  int k;
  DType activation;
  std::optional<Format> format;
  DType weight_dtype;  // of weights without a format
  int matrices;        // that multiply the same x
  int groups;          // 0 unless it is a grouped matmul

  int weight_bits() const { return format ? info(*format).bits : 16; }  // on tensor cores
};

// The largest M of each size class. The last class has no end; it is planned as this. Classes are
// close, so that one more token never costs much, and most share their kernel with another.
inline constexpr std::array kTokenClasses{
    4,    8,    16,   24,   32,   40,    48,    64,    80,    96,    128,   160,  192,
    224,  256,  320,  384,  448,  512,   576,   640,   768,   896,   1024,  1280, 1536,
    2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 65536, 131072};

enum class Strategy { Simt, Mma, MmaLarge, Wgmma, Dequantize };

std::string_view name_of(Strategy strategy);
std::optional<Strategy> forced_strategy(const CompileOptions& options);

// "rowwise", or a matmul's.
std::string_view strategy_name(const Tile& tile);

TileChoice choose_matmul_tile(const MatmulProblem& problem, const Architecture& arch,
                              const CompileOptions& options);

}  // namespace qfuse::plan
