// Fills the cache for a machine that is to compile nothing.
#pragma once

#include "plan/planner.hpp"

namespace qfuse::runtime {

// Stores each kernel that sizes from `least` to `most` may need, and gives their number.
std::size_t fill_cache(const plan::Planner& planner, const Sizes& least, const Sizes& most);

}  // namespace qfuse::runtime
