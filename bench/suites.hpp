// The cells that are timed.
#pragma once

#include "cell.hpp"
#include "formats/format_flags.hpp"

namespace qfuse::bench {

using SizeList = std::vector<std::int64_t>;

// What the flags ask for. An empty list leaves the choice to each op's suite.
struct Selection {
  std::vector<std::string> ops;
  std::vector<std::string> formats;
  FormatFlags format_flags;
  std::vector<std::string> dtypes;
  SizeList m;
  SizeList n;
  SizeList k;
  SizeList groups;
};

std::vector<std::string> all_ops();
std::vector<Cell> cells_of(const Selection& selection);

}  // namespace qfuse::bench
