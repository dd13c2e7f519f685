#include "testing/commit.hpp"

const char* qfuse::testing::build_commit() { return QFUSE_COMMIT; }
