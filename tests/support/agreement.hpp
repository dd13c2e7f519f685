#pragma once

#include "qfuse/qfuse.hpp"

namespace qfuse::test {

// Runs any fusion on sample inputs, and says where it differs from the reference; empty if nowhere.
// Ops that may round differently are compared within their bounds, and the reference goes on from
// the GPU's values of them. So all else must be equal to the bit.
std::string disagreement(const Fusion& fusion, const Sizes& sizes, const CompileOptions& options);

}  // namespace qfuse::test
