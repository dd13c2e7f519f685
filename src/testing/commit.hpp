#pragma once

namespace qfuse::testing {

// "unknown" outside a git checkout.
const char* build_commit();

}  // namespace qfuse::testing
