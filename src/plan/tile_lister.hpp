// Lists tiles field by field. A forced field has one value, and any other its usual ones.
#pragma once

#include <algorithm>
#include <vector>

#include "plan/matmul_tiles.hpp"

namespace qfuse::plan {

using Values = std::vector<int>;

constexpr int kUnlimited = 1 << 30;

template <class T>
class TileLister {
 public:
  TileLister(const MatmulProblem& problem, const Architecture& arch, const TileOverrides& forced)
      : problem_(problem), arch_(arch), forced_(forced) {
    overridden(T{}, forced);  // refuses unknown names
  }

 protected:
  template <class Usual>
  void vary(int T::*member, int least, int most, Usual usual) {
    const auto fields = fields_of(T{});
    const auto forced =
        forced_.find(std::ranges::find(fields, member, &TileField<T>::member)->name);
    std::vector<T> varied;
    for (T tile : tiles_) {
      for (const int value : forced == forced_.end() ? usual(tile) : Values{forced->second}) {
        tile.*member = value;
        if (value >= least && value <= most) varied.push_back(tile);
      }
    }
    tiles_ = std::move(varied);
  }

  const MatmulProblem& problem_;
  const Architecture& arch_;
  const TileOverrides& forced_;
  std::vector<T> tiles_{T{}};
};

[[noreturn]] inline void refuse_fields(Strategy strategy, const MatmulProblem& problem,
                                       const Architecture& arch, const TileOverrides& forced) {
  fail("no {} tile for N = {}, K = {} on {} has the forced fields {}", name_of(strategy), problem.n,
       problem.k, arch.name, forced);
}

inline TileChoice choice_of(const Tile& best, std::size_t candidates, double clocks,
                            const Architecture& arch, const TileOverrides& forced) {
  return {best,
          fmt::format("the lowest modelled time of {} legal tiles{}: {:.0f} clocks on {} SMs",
                      candidates, forced.empty() ? "" : " with the forced fields", clocks,
                      arch.sm_count),
          clocks};
}

}  // namespace qfuse::plan
