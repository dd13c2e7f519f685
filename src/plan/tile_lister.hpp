// Lists tiles field by field. A forced field has one value, and any other its usual ones.
#pragma once

#include <algorithm>
#include <vector>

#include "plan/strategy.hpp"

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

struct RankedTile {
  Tile tile;
  double clocks;
  int drawback = 0;  // that the model does not see; it counts before the clocks
};

using Ranking = std::vector<RankedTile>;

// Of tiles that `rank` cannot tell apart, the first wins.
template <class T, class Rank>
Ranking ranking_of(const std::vector<T>& tiles, Rank rank) {
  Ranking ranking(tiles.size());
  std::ranges::transform(tiles, ranking.begin(), rank);
  std::ranges::stable_sort(
      ranking, {}, [](const RankedTile& each) { return std::pair(each.drawback, each.clocks); });
  return ranking;
}

}  // namespace qfuse::plan
