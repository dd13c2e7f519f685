#pragma once

#include <array>

#include "qfuse/offsets.hpp"

namespace qfuse {

// E groups have E + 1 boundaries.
struct ConventionInfo {
  OffsetConvention convention;
  std::string_view name;
  bool lists_first;
  bool lists_last;

  int extra_entries() const { return lists_first && lists_last ? 1 : 0; }
};

inline constexpr std::array<ConventionInfo, 3> kConventions{{
    {OffsetConvention::Starts, "starts", true, false},
    {OffsetConvention::Vllm, "vllm", true, true},
    {OffsetConvention::PyTorch, "pytorch", false, true},
}};

inline const ConventionInfo& info(OffsetConvention convention) {
  return kConventions.at(static_cast<std::size_t>(convention));
}

}  // namespace qfuse
