#pragma once

#include <string_view>
#include <vector>

#include "support/fail.hpp"

namespace qfuse {

// The row of `table` with this name. The refusal lists the names that exist.
template <class Table>
const auto& row_named(const Table& table, std::string_view name, std::string_view what) {
  for (const auto& row : table) {
    if (row.name == name) return row;
  }
  std::vector<std::string_view> names;
  names.reserve(table.size());
  for (const auto& row : table) names.emplace_back(row.name);
  fail("unknown {} '{}'; allowed: {}", what, name, fmt::join(names, ", "));
}

}  // namespace qfuse
