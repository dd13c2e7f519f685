#include "support/harness.hpp"

bool qfuse::test::is_emulated() { return false; }

int main(int argc, char** argv) { return qfuse::test::run_tests(argc, argv); }
