#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {

/// A fixed size, or a name for a size that is known only at run time.
struct Dim {
  template <std::integral Integer>
  Dim(Integer size) : constant(static_cast<std::int64_t>(size)) {}
  Dim(const char* name) : symbol(name) {}
  Dim(std::string name) : symbol(std::move(name)) {}

  bool is_fixed() const { return symbol.empty(); }
  bool operator==(const Dim&) const = default;

  std::string symbol;
  std::int64_t constant = 0;  ///< added to the symbol's size, if there is a symbol
};

using Shape = std::vector<Dim>;

/// A shape whose sizes are all known.
using Extents = std::vector<std::int64_t>;

/// The size of each symbol.
using Sizes = std::map<std::string, std::int64_t, std::less<>>;

}  // namespace qfuse
