// The layers on which the rule that SM103 inherits was measured.
#pragma once

#include <array>

namespace qfuse::test {

struct Layer {
  int n;
  int k;
};

inline constexpr std::array<Layer, 5> kB300Layers{
    {{7168, 7168}, {8192, 8192}, {8192, 11008}, {11008, 4096}, {14336, 4096}}};

inline constexpr std::array kBlackwells{"sm_100a", "sm_103a"};

}  // namespace qfuse::test
